"""Changing many files of a folder at one instant.

A rename changes one name, and swapping the whole folder would strand the user's own files and shells. So each file
first becomes a link through `current`, which leads to the old version. One rename points `current` at the new one,
and the links then become files again. Wherever the process is killed, every name reads as the same version.

    folder/model.h -> .nnc-staging/current/model.h        .nnc-staging/current -> old, and then new
"""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

WORKSPACE = ".nnc-staging"
OLD, NEW = "old", "new"
_CURRENT, _SPARE = "current", "spare"


def switch(folder: Path, old: Collection[str], new: Collection[str]) -> None:
    """Replace the files `old` by `new`, which lie in the workspace's NEW. Call `settle` after it, even if it fails."""
    workspace, files = folder / WORKSPACE, sorted({*old, *new})
    for file in old:
        _put(folder / file, workspace / OLD / file, workspace)
    try:
        _point(workspace / _CURRENT, OLD, workspace)
    except OSError:
        _switch_without_links(folder, files)
        return
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        _point(folder / file, _link_target(folder, file), workspace)
    _point(workspace / _CURRENT, NEW, workspace)


def settle(folder: Path) -> None:
    """Finish or undo a switch, according to how far it came, and remove the workspace."""
    workspace = folder / WORKSPACE
    if (workspace / _CURRENT).is_symlink():
        versions = workspace / OLD, workspace / NEW
        files = {str(path.relative_to(root)) for root in versions for path in root.rglob("*") if not path.is_dir()}
        links = [file for file in sorted(files) if (folder / file).is_symlink()]
        _install(folder, _CURRENT, [file for file in links if (folder / file).readlink() == _link_target(folder, file)])
        _remove_empty_folders(folder, files)
    shutil.rmtree(workspace, ignore_errors=True)


def _switch_without_links(folder: Path, files: Collection[str]) -> None:
    """For a file system such as FAT. It survives a failure or an interrupt, but not a kill."""
    try:
        _install(folder, NEW, files)
    except BaseException:
        _install(folder, OLD, files)
        raise
    finally:
        _remove_empty_folders(folder, files)


def _install(folder: Path, version: str, files: Collection[str]) -> None:
    workspace = folder / WORKSPACE
    for file in files:
        if (source := workspace / version / file).exists():
            _put(source, folder / file, workspace)
        else:
            (folder / file).unlink(missing_ok=True)


def _put(source: Path, destination: Path, workspace: Path) -> None:
    """The source stays: a program that is started through a link looks for its library beside the real file."""
    (spare := workspace / _SPARE).unlink(missing_ok=True)
    try:
        spare.hardlink_to(source.resolve())
    except OSError:
        shutil.copy2(source, spare)
    destination.parent.mkdir(parents=True, exist_ok=True)
    spare.replace(destination)


def _point(link: Path, target: Path | str, workspace: Path) -> None:
    (spare := workspace / _SPARE).unlink(missing_ok=True)
    spare.symlink_to(target)
    spare.replace(link)


def _link_target(folder: Path, file: str) -> Path:
    return Path(os.path.relpath(folder.resolve() / WORKSPACE / _CURRENT / file, (folder / file).parent.resolve()))


def _remove_empty_folders(folder: Path, files: Collection[str]) -> None:
    for parent in sorted({parent for file in files for parent in Path(file).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
