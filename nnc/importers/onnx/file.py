"""Recognising and parsing an ONNX file."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError

from nnc.errors import Error, InvalidModel
from nnc.importers.onnx.graph import MainGraph
from nnc.importers.source import SourceModel

_VARINT, _LENGTH_PREFIXED = 0, 2
_IR_VERSION = (onnx.ModelProto.IR_VERSION_FIELD_NUMBER, _VARINT)
_GRAPH = (onnx.ModelProto.GRAPH_FIELD_NUMBER, _LENGTH_PREFIXED)
_MOST_FIELDS_READ = 256


def recognises(path: Path) -> bool:
    """Protobuf has no signature, but no other format's top message has both of these fields."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return {_IR_VERSION, _GRAPH} <= set(islice(_top_fields(file), _MOST_FIELDS_READ))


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


def _top_fields(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Each field's number and wire type, for as long as the bytes could be an ONNX model."""
    size = os.fstat(file.fileno()).st_size
    while (key := _varint(file)) and key & 7 in (_VARINT, _LENGTH_PREFIXED) and (value := _varint(file)) is not None:
        yield key >> 3, key & 7
        if key & 7 == _LENGTH_PREFIXED:
            file.seek(min(value, size), os.SEEK_CUR)


def _varint(file: BinaryIO) -> int | None:
    value = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    return None
