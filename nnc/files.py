"""What is wrong with a file, whatever it is meant to hold."""

import lzma
import re
import zlib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from nnc.errors import Error, InvalidModel

# What zipfile and its decompressors raise for a damaged, encrypted or unknown kind of archive.
BAD_ARCHIVE = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, OverflowError, lzma.LZMAError, zlib.error)

_FREELY_UNPACKED_BYTES, _HIGHEST_COMPRESSION = 2**28, 100
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])", re.IGNORECASE)


def require_content(path: Path, what: str, error: type[Error] = InvalidModel) -> None:
    """Refuses what a failed download or checkout leaves in place of `what`, such as "the model"."""
    if not path.is_file():  # Opening a pipe could wait for ever, and a device may have no end.
        raise error(f"{path} is not a regular file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise error(f"{path} is empty", "download or export it again")
    if start.startswith(b"version https://git-lfs"):
        raise error(f"{path} is a Git LFS pointer, not {what} itself", "fetch it with `git lfs pull`")
    if _WEB_PAGE.match(start):
        raise error(f"{path} is a web page, not {what}", "download the raw file instead of the page about it")


def unpacked_size(archive: ZipFile, path: Path, error: type[Error] = InvalidModel) -> int:
    """Refuses an archive that is built to fill the memory. Weights compress to about a half."""
    entries, packed = archive.infolist(), path.stat().st_size
    size = sum(entry.file_size for entry in entries)
    hint = "if it is not damaged, unzip it, or store it without compression"
    if size > max(_FREELY_UNPACKED_BYTES, packed * _HIGHEST_COMPRESSION):
        raise error(f"{path} has {packed:,} bytes, but would unpack into {size:,}", hint)
    # zipfile holds the other methods to an entry's stated size only after it has unpacked more.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        raise error(f"{path} is compressed with another method than deflate", hint)
    return size
