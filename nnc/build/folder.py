"""Replacing the artifact in a folder: all of it or nothing, and never a file that nnc did not write."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nnc.build.manifest import MANIFEST, read_manifest
from nnc.build.switch import NEW, WORKSPACE, settle, switch
from nnc.errors import Error
from nnc.files import make_folder


class Staging:
    """`path` is an empty folder in which to make the new artifact."""

    def __init__(self, folder: Path, old: list[str]) -> None:
        self.path = folder / WORKSPACE / NEW
        self.path.mkdir(parents=True)
        self._folder = folder
        self._old = old
        self._new: list[str] = []

    def reserve(self, files: list[str]) -> None:
        """Name the new artifact's files. Do so before building them, to learn early of any that are in the way."""
        self._new = files
        if foreign := [file for file in files if self._is_foreign(self._folder / file, file)]:
            raise Error(
                f"{self._folder} holds files that nnc did not write and would overwrite: {', '.join(foreign)}",
                "move them away, or compile into another folder",
            )

    def commit(self) -> None:
        self.reserve(self._new)
        switch(self._folder, [file for file in self._old if (self._folder / file).is_file()], self._new)

    def _is_foreign(self, path: Path, file: str) -> bool:
        return os.path.lexists(path) and not (file in self._old and path.is_file())


def _artifact_files(folder: Path) -> list[str]:
    return read_manifest(folder)["files"] if os.path.lexists(folder / MANIFEST) else []


@contextmanager
def replacing_artifact(folder: Path, old_files: Callable[[Path], list[str]] = _artifact_files) -> Iterator[Staging]:
    """What the block stages replaces the artifact in `folder` if the block succeeds."""
    try:
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        with ExitStack() as cleanup:
            cleanup.callback(_remove_if_empty, created)
            make_folder(folder)
            lock = os.open(folder, os.O_RDONLY)
            cleanup.callback(os.close, lock)
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            settle(folder)  # After a compilation that was killed.
            cleanup.callback(settle, folder)
            staging = Staging(folder, old_files(folder))
            yield staging
            staging.commit()
    except OSError as problem:
        raise Error(f"cannot write to {folder}: {problem}", "choose a folder that is writable and has room") from None


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
