"""The known formats, and telling them apart by content."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from nnc.errors import Error, InvalidModel, unknown_name
from nnc.importers import nnpackage
from nnc.importers.boundary import Boundary
from nnc.importers.source import SourceModel
from nnc.importers.translation import translate
from nnc.ir import Graph

# Each is a package beside this module. Formats with the surest signatures come first.
FORMATS = ("tflite", "onnx", "tensorflow", "caffe", "caffe2")
# A package is a wrapper, with no operators of its own.
_READABLE = (nnpackage.FORMAT, *FORMATS)


class Importer(Protocol):
    def recognises(self, path: Path) -> bool:
        """Whether the content looks like this format, even if it is damaged further on. It must be quick."""

    def read(self, path: Path, weights: Path | None) -> SourceModel: ...

    def supported_operators(self) -> list[str]: ...


def import_model(path: Path, boundary: Boundary, weights: Path | None = None, format: str | None = None) -> Graph:
    for file in filter(None, (path, weights)):
        if not file.exists():
            raise Error(f"{file} does not exist")
    if format is not None and format not in _READABLE:
        raise unknown_name("format", format, _READABLE)
    try:
        format = format or recognise(path)
        return translate(importer(format).read(path, weights), boundary, path.absolute(), format, weights)
    except OSError as error:
        raise Error(f"cannot read {error.filename or path}: {error.strerror}") from None


def importer(format: str) -> Importer:
    return cast(Importer, import_module(f"nnc.importers.{format}"))


def recognise(path: Path) -> str:
    for format in _READABLE:
        if importer(format).recognises(path):
            return format
    if path.is_dir():
        raise Error(f"{path} is a folder, not a model", "name the model file inside it")
    with path.open("rb") as file:
        start = file.read(256).lstrip().lower()
    if not start:
        raise InvalidModel(f"{path} is empty", "download or export it again")
    if start.startswith(b"version https://git-lfs"):
        raise InvalidModel(f"{path} is a Git LFS pointer, not the model itself", "fetch the model with `git lfs pull`")
    if start.startswith((b"<!doctype html", b"<html")):
        raise InvalidModel(f"{path} is a web page, not a model", "download the raw file instead of the page about it")
    raise InvalidModel(
        f"{path} is not in a format that nnc recognises",
        f"nnc reads {', '.join(_READABLE)}; --format names one outright",
    )
