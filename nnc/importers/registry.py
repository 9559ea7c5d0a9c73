"""The known formats, and telling them apart by content."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from nnc.errors import Error, InvalidModel, unknown_name
from nnc.files import require_content
from nnc.importers import nnpackage
from nnc.importers.assembly import translate
from nnc.importers.boundary import Boundary
from nnc.importers.source import SourceModel
from nnc.importers.unexported import refuse_unexported
from nnc.ir import Graph, Shape, limits
from nnc.ops.control import refuse_zero_divisors

# Each is a package beside this module. Formats with the surest signatures come first.
FORMATS = ("tflite", "onnx", "tensorflow", "caffe", "caffe2")
# A package is a wrapper, with no operators of its own.
_READABLE = (nnpackage.FORMAT, *FORMATS)
# A model's further files, from its folder. Others there, such as a package's artifacts, may come and go.
_PARTS = {"tensorflow": ("saved_model.pb*", "variables/variables.*"), nnpackage.FORMAT: ("**/*.circle", "**/*.tflite")}


class Importer(Protocol):
    def recognises(self, path: Path) -> bool:
        """Whether the content looks like this format, even if it is damaged further on. It must be quick."""

    def read(self, path: Path, weights: Path | None) -> SourceModel: ...

    def supported_operators(self) -> list[str]: ...


def import_model(path: Path, boundary: Boundary, weights: Path | None = None, format: str | None = None) -> Graph:
    if format is not None and format not in _READABLE:
        raise unknown_name("format", format, _READABLE)
    try:
        if not path.is_dir():
            require_content(path, "the model")
        if weights is not None:
            require_content(weights, "the weights file")
        format = format or recognise(path)
        with limits.bounded(sum(file.stat().st_size for file in (path, weights) if file)):
            model = importer(format).read(path, weights)
            graph = translate(model, boundary, path.absolute(), format, weights)
        if format == nnpackage.FORMAT and boundary.input_shapes:
            nnpackage.require_faithful_shapes(path, model, graph)
        digest = _digest(path, weights, format)
    except OSError as error:
        raise Error(f"cannot read {error.filename or path}: {error.strerror}") from None
    refuse_zero_divisors(graph)
    read_at = partial(_import_at, path.absolute(), boundary, weights and weights.absolute(), format)
    graph.source = graph.source and replace(graph.source, digest=digest, read_at=read_at)
    return graph


def _digest(path: Path, weights: Path | None, format: str) -> str:
    folder = path.parent if format == "tensorflow" and path.suffix.startswith(".pb") else path
    parts = (file for pattern in _PARTS.get(format, ()) for file in sorted(folder.glob(pattern)))
    digest = hashlib.sha256()
    for file in filter(Path.is_file, dict.fromkeys([path, weights or path, *parts])):
        with file.open("rb") as content:
            hashlib.file_digest(content, lambda: digest)
    return digest.hexdigest()


def _import_at(path: Path, boundary: Boundary, weights: Path | None, format: str, shapes: Mapping[str, Shape]) -> Graph:
    return import_model(path, replace(boundary, input_shapes={**boundary.input_shapes, **shapes}), weights, format)


def importer(format: str) -> Importer:
    return cast(Importer, import_module(f"nnc.importers.{format}"))


def recognise(path: Path) -> str:
    if not path.is_dir():
        refuse_unexported(path)
    for format in _READABLE:
        if importer(format).recognises(path):
            return format
    if path.is_dir():
        refuse_unexported(path)  # Only now, since a SavedModel may share its folder with other exports.
        raise Error(f"{path} is a folder, not a model", "name the model file inside it")
    raise InvalidModel(
        f"{path} is not in a format that nnc recognises",
        f"nnc reads {', '.join(_READABLE)}; --format names one outright",
    )
