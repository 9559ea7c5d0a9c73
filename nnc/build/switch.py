"""Changing many files of a folder at one instant.

A rename changes one name, and swapping the whole folder would strand the user's own files and shells. So each file
first becomes a link through `current`, which leads to the old version. One rename points `current` at the new one,
and the links then become files again. Wherever the process is killed, every name reads as the same version.
Each step is on the disk before the next starts, so that also holds after a power failure.

    folder/model.h -> .nnc-staging/current/model.h        .nnc-staging/current -> old, and then new
"""

import os
import shutil
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from nnc.files import flush

WORKSPACE = ".nnc-staging"
OLD, NEW = "old", "new"
_CURRENT, _SPARE = "current", "spare"


def switch(folder: Path, old: Collection[str], new: Collection[str]) -> None:
    """Replace the files `old` by `new`, which lie in the workspace's NEW. Call `settle` after it, even if it fails."""
    workspace, files = folder / WORKSPACE, sorted({*old, *new})
    flush(workspace / NEW / file for file in new)
    _flush_names(workspace / NEW, new)
    try:
        _point(workspace / _CURRENT, OLD, workspace)
    except OSError:
        _switch_without_links(folder, old, new)
        return
    for file in old:
        _put(folder / file, workspace / OLD / file, workspace)
    _flush_names(folder, [f"{WORKSPACE}/{_CURRENT}", *(f"{WORKSPACE}/{OLD}/{file}" for file in old)])
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        _point(folder / file, _link_target(folder, file), workspace)
    _flush_names(folder, files)
    _point(workspace / _CURRENT, NEW, workspace)
    flush([workspace])


def settle(folder: Path) -> None:
    """Finish or undo a switch, according to how far it came, and remove the workspace."""
    workspace = folder / WORKSPACE
    if (workspace / _CURRENT).is_symlink():
        versions = workspace / OLD, workspace / NEW
        files = {str(path.relative_to(root)) for root in versions for path in root.rglob("*") if not path.is_dir()}
        links = [file for file in sorted(files) if (folder / file).is_symlink()]
        _install(folder, [file for file in links if (folder / file).readlink() == _link_target(folder, file)])
        _remove_empty_folders(folder, files)
        _flush_names(folder, files)
    shutil.rmtree(workspace, ignore_errors=True)


def _switch_without_links(folder: Path, old: Collection[str], new: Collection[str]) -> None:
    """For a file system such as FAT. It only renames, so undoing it needs no room. It does not survive a kill."""
    workspace = folder / WORKSPACE
    moves = [(folder / file, workspace / OLD / file) for file in old]
    moves += [(workspace / NEW / file, folder / file) for file in new]
    try:
        with ExitStack() as undo:
            for source, destination in moves:
                destination.parent.mkdir(parents=True, exist_ok=True)
                undo.callback(_move_back, source, destination)
                source.replace(destination)
            _flush_names(folder, new)
            undo.pop_all()
    finally:
        _remove_empty_folders(folder, [*old, *new])


def _move_back(source: Path, destination: Path) -> None:
    if not os.path.lexists(source):  # An interrupt can come just before the move.
        destination.replace(source)


def _install(folder: Path, files: Collection[str]) -> None:
    workspace = folder / WORKSPACE
    for file in files:
        if (source := workspace / _CURRENT / file).exists():
            _put(source, folder / file, workspace)
        else:
            (folder / file).unlink(missing_ok=True)


def _put(source: Path, destination: Path, workspace: Path) -> None:
    """The source stays: a program that is started through a link looks for its library beside the real file."""
    (spare := workspace / _SPARE).unlink(missing_ok=True)
    try:
        spare.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, spare)
        with suppress(OSError):  # Some shared folders fix each file's mode and times.
            shutil.copystat(source, spare)
        flush([spare])
    destination.parent.mkdir(parents=True, exist_ok=True)
    spare.replace(destination)


def _point(link: Path, target: Path | str, workspace: Path) -> None:
    (spare := workspace / _SPARE).unlink(missing_ok=True)
    spare.symlink_to(target)
    spare.replace(link)


def _link_target(folder: Path, file: str) -> Path:
    return Path(os.path.relpath(folder.resolve() / WORKSPACE / _CURRENT / file, (folder / file).parent.resolve()))


def _flush_names(folder: Path, files: Collection[str]) -> None:
    flush(filter(Path.is_dir, {folder / parent for file in files for parent in Path(file).parents}))


def _remove_empty_folders(folder: Path, files: Collection[str]) -> None:
    for parent in sorted({parent for file in files for parent in Path(file).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
