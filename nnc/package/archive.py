"""Storing a package as a zip or a folder: all of it or nothing, and never over files that nnc did not write."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import LargeZipFile, ZipFile, ZipInfo

from nnc.errors import Error
from nnc.files import make_folder, publish, require_replaceable
from nnc.importers.nnpackage import KEY, MANIFEST, read_manifest

ALIGNMENT = 4096
_LOCAL_HEADER_BYTES = 30
# Android's extra field for this purpose: its id, the length of the rest, and the alignment. Zeros follow.
_PADDING_FIELD, _PADDING_ID = struct.Struct("<3H"), 0xD935
_UNIX, _READABLE_FILE, _FOLDER = 3, 0o100644, 0o040755


def check_destination(path: Path, as_folder: bool) -> None:
    if not path.exists():
        return
    if not (path.is_dir() if as_folder else path.is_file()):
        raise Error(f"{path} exists, and is not a {'folder' if as_folder else 'file'}", "choose another name with -o")
    if not as_folder:
        require_replaceable(path, "an NN Package", MANIFEST.encode())
    else:
        present = {
            file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_symlink() or not file.is_dir()
        }
        if foreign := sorted(present - _written_earlier(path)):
            message = f"{path} holds files that nnc did not write: {', '.join(foreign[:5])}" + ", ..." * (
                len(foreign) > 5
            )
            raise Error(message, "move them away, or choose another name with -o")


def store(files: Mapping[str, bytes], path: Path, as_folder: bool) -> None:
    try:
        check_destination(path, as_folder)
        place = path.resolve()
        make_folder(place.parent)
        with TemporaryDirectory(prefix=".nnc-", dir=place.parent) as staging:
            new, old = Path(staging, "new"), Path(staging, "old")
            (_write_folder if as_folder else _write_zip)(files, new)
            try:
                if place.is_dir():
                    place.replace(old)
                publish(new, place)
            finally:
                if old.exists() and not place.exists():
                    old.replace(place)
    except OSError as problem:
        raise Error(
            f"cannot write {path}: {problem.strerror}", "choose a place that is writable and has room"
        ) from None
    except LargeZipFile:
        raise Error(f"{path} would be larger than 2 GiB", "write a folder with --folder") from None


def _written_earlier(folder: Path) -> set[str]:
    with suppress(Error, KeyError, TypeError):
        return set(read_manifest(folder)[KEY]["files"])
    return set()


def _write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            (folder / name).write_bytes(content)
        else:
            (folder / name).mkdir(exist_ok=True)


def _write_zip(files: Mapping[str, bytes], path: Path) -> None:
    """Entries are stored, start at a multiple of `ALIGNMENT`, and have no date."""
    with path.open("wb") as file, ZipFile(file, "w", allowZip64=False) as archive:
        for name, content in files.items():
            entry = ZipInfo(name)
            entry.create_system = _UNIX
            entry.external_attr = (_FOLDER if entry.is_dir() else _READABLE_FILE) << 16
            start = file.tell() + _LOCAL_HEADER_BYTES + len(name.encode()) + _PADDING_FIELD.size
            padding = bytes(-start % ALIGNMENT)
            entry.extra = _PADDING_FIELD.pack(_PADDING_ID, 2 + len(padding), ALIGNMENT) + padding if content else b""
            archive.writestr(entry, content)
            entry.extra = b""  # The directory at the end needs no padding.
