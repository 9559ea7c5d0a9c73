"""A caffemodel's weights. As in Caffe, only its layers' names and blobs count; the prototxt says the rest."""

from collections.abc import Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel
from nnc.importers import protobuf
from nnc.importers.protobuf import LENGTH_PREFIXED, VARINT
from nnc.ir import FLOAT32, Extent, Value, constant, fixed

_MESSAGES = {
    "Net": "repeated V1Layer layers = 2; repeated Layer layer = 100;",
    "Layer": "string name = 1; repeated Blob blobs = 7;",
    "V1Layer": "V0Layer layer = 1; string name = 4; repeated Blob blobs = 6;",
    "V0Layer": "string name = 1; repeated Blob blobs = 50;",
    "Blob": """int32 num = 1; int32 channels = 2; int32 height = 3; int32 width = 4; repeated float data = 5;
        Shape shape = 7; repeated double double_data = 8;""",
    "Shape": "repeated int64 dim = 1;",
}


@cache
def net_type() -> Any:
    return protobuf.describe(_MESSAGES)


def is_caffemodel(path: Path) -> bool:
    """It has a layer with a name and a type, in the current form or in V1's."""
    found = protobuf.first_fields(path)
    is_current = {(1, LENGTH_PREFIXED), (2, LENGTH_PREFIXED)} <= protobuf.inner_keys(found, 100)
    return is_current or {(4, LENGTH_PREFIXED), (5, VARINT)} <= protobuf.inner_keys(found, 2)


def read_blobs(path: Path) -> dict[str, Sequence[Any]]:
    """Each layer's blobs, by its name."""
    if protobuf.first_text_fields(path):
        raise InvalidModel(f"{path} is not a caffemodel", "give --weights the binary file that training wrote")
    net = protobuf.parse(path, net_type())
    layers = [*(old.layer if old.HasField("layer") else old for old in net.layers), *net.layer]
    return {protobuf.string(layer.name): layer.blobs for layer in layers if layer.blobs}


class Blobs:
    """One layer's weights."""

    def __init__(self, layer_name: str, stored: Sequence[Any], file: Path | None) -> None:
        self._layer_name, self._stored, self._file = layer_name, stored, file

    def shaped(self, *shapes: Sequence[Extent] | None) -> list[Value]:
        """The blobs, which must have these shapes but for axes of extent 1. None stands for a blob that is absent."""
        expected = [list(map(fixed, shape)) for shape in shapes if shape is not None]
        if expected and self._file is None:
            raise InvalidModel("it needs weights", "name the caffemodel with --weights")
        if len(self._stored) != len(expected):
            raise InvalidModel(
                f"it needs {len(expected)} blob(s), but the caffemodel has {len(self._stored)} under its name",
                "check that the prototxt and the caffemodel belong together",
            )
        return [self._blob(index, shape) for index, shape in enumerate(expected)]

    def _blob(self, index: int, shape: Sequence[int]) -> Value:
        blob = self._stored[index]
        is_legacy = blob.HasField("num") or blob.HasField("width")
        stored = [blob.num, blob.channels, blob.height, blob.width] if is_legacy else list(blob.shape.dim)
        fits = [n for n in stored if n != 1] == [n for n in shape if n != 1]
        ops.require(fits, f"its blob {index} has the shape {stored} in the caffemodel, but needs {list(shape)}")
        values = np.array(blob.double_data or blob.data, FLOAT32)
        ops.require(values.size == prod(shape), f"its blob {index} has {values.size} values for the shape {stored}")
        return constant(values.reshape(shape), name=f"{self._layer_name}/blob{index}")
