"""ONNX models."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from nnc.errors import Error, InvalidModel
from nnc.importers.onnx.graph import MainGraph
from nnc.importers.onnx.support import supported_operators
from nnc.importers.protobuf import LENGTH_PREFIXED, VARINT, first_fields, keys
from nnc.importers.source import SourceModel

_IR_VERSION = (onnx.ModelProto.IR_VERSION_FIELD_NUMBER, VARINT)
_GRAPH = (onnx.ModelProto.GRAPH_FIELD_NUMBER, LENGTH_PREFIXED)


def recognises(path: Path) -> bool:
    """Protobuf has no signature, but no other format's top message has both of these fields."""
    return {_IR_VERSION, _GRAPH} <= keys(first_fields(path))


def read(path: Path, weights: Path | None) -> SourceModel:
    if weights is not None:
        raise Error("an ONNX model holds or names its own weights", "leave out --weights")
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except (DecodeError, UnicodeDecodeError):
        raise InvalidModel(f"{path} is damaged or cut short", "download or export it again") from None
    if not model.HasField("graph"):
        raise InvalidModel(f"{path} holds no ONNX graph", "download or export it again")
    return MainGraph(model, path)
