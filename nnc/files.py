"""Reading and replacing files, whatever they hold."""

import codecs
import errno
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from nnc.errors import Error, InvalidModel

# What zipfile and its decompressors raise for a damaged, encrypted or unknown kind of archive.
BAD_ARCHIVE = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, OverflowError, lzma.LZMAError, zlib.error)

_START_BYTES, _MOST_TEXT_BYTES = 1024, 2**26
_HIGHEST_COMPRESSION = 100
# A file may be writable although its folder is not, or be mounted into a container by itself.
_CANNOT_RENAME = (errno.EACCES, errno.EBUSY, errno.EPERM, errno.EROFS, errno.EXDEV)
# Some network and shared file systems cannot flush a folder, and a drop box cannot be opened.
_CANNOT_FLUSH = (errno.EACCES, errno.EINVAL, errno.ENOTSUP)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])", re.IGNORECASE)


def require_content(path: Path, what: str, error: type[Error] = InvalidModel) -> None:
    """Refuses what a failed download or checkout leaves in place of `what`, such as "the model"."""
    if not path.is_file():  # Opening a pipe could wait for ever, and a device may have no end.
        raise error(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if not start:
        raise error(f"{path} is empty", "download or export it again")
    _refuse_stand_in(start, path, what, error)


def read_text(path: Path, what: str) -> str:
    """A text file that a person wrote, which may also be a pipe."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_TEXT_BYTES + 1)
    except OSError as problem:
        raise Error(f"cannot read {path}: {problem.strerror}") from None
    if len(data) > _MOST_TEXT_BYTES:
        raise Error(f"{path} has more than {_MOST_TEXT_BYTES:,} bytes, so it cannot be {what}")
    _refuse_stand_in(data[:_START_BYTES], path, what, Error)
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := decode(data)):
            return text
    raise Error(f"{path.name} is not UTF-8 text", "save it as UTF-8")


def decode(data: bytes, errors: str = "strict") -> str:
    """Editors add byte order marks and carriage returns, and PowerShell writes UTF-16."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.sub(r"\r\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig", errors))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What the block writes takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as file:
            yield file
        return
    place = Path(os.path.realpath(path))
    make_folder(place.parent)
    with _staging_for(place) as staging:
        with (new := Path(staging, "new")).open("wb") as file:
            yield file
        with suppress(OSError):
            shutil.copymode(place, new)
        try:
            publish(new, place)
        except OSError as problem:
            if problem.errno not in _CANNOT_RENAME:
                raise
            shutil.copyfile(new, place)
            flush([place])


def publish(new: Path, place: Path) -> None:
    """Rename a file or a folder. After a power failure, `place` holds what it held before, or all of `new`."""
    flush([new, *new.rglob("*")])
    new.replace(place)
    flush([place.parent])


def make_folder(folder: Path) -> None:
    """With its parents, so that they outlast a power failure."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    flush(path.parent for path in missing)


def flush(paths: Iterable[Path]) -> None:
    """Wait until the disk has the content of these files, and the names in these folders."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as problem:
            if problem.errno not in _CANNOT_FLUSH:
                raise


def _staging_for(place: Path) -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix=".nnc-", dir=place.parent)
    except OSError as problem:
        if problem.errno not in _CANNOT_RENAME or not place.is_file():
            raise OSError(problem.errno, problem.strerror, str(place)) from None
        return TemporaryDirectory(prefix="nnc-")


def require_replaceable(path: Path, what: str, mark: bytes) -> None:
    """A slip after -o must not cost a file. An earlier one of the same kind has `mark` near its start."""
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(_START_BYTES)) and mark not in start:
                raise Error(f"{path} exists, and is not {what}", "move it away, or choose another name")


def _refuse_stand_in(start: bytes, path: Path, what: str, error: type[Error]) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise error(f"{path} is a Git LFS pointer, not {what} itself", "fetch it with `git lfs pull`")
    if _WEB_PAGE.match(start):
        raise error(f"{path} is a web page, not {what}", "download the raw file instead of the page about it")


def unpacked_size(archive: ZipFile, path: Path, error: type[Error] = InvalidModel, freely: int = 2**28) -> int:
    """Refuses an archive that is built to fill the memory. Weights compress to about a half."""
    entries, packed = archive.infolist(), path.stat().st_size
    size = sum(entry.file_size for entry in entries)
    hint = "if it is not damaged, unzip it, or store it without compression"
    if size > max(freely, packed * _HIGHEST_COMPRESSION):
        raise error(f"{path} has {packed:,} bytes, but would unpack into {size:,}", hint)
    # zipfile holds the other methods to an entry's stated size only after it has unpacked more.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise error(f"{path} is compressed with another method than deflate", hint)
    return size
