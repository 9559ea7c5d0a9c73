"""Operators that fill tensors or move their elements."""

from collections.abc import Sequence
from math import prod

import numpy as np
import numpy.typing as npt

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers
from nnc.importers.caffe2.operators.spatial import is_channels_first
from nnc.importers.operands import cast, known_extents, require_integers
from nnc.importers.source import Converter, Layer
from nnc.ir import INT64, Value, constant

_FLOAT = 1
_TYPES = {_FLOAT: "float32", 2: "int32", 5: "bool", 6: "uint8", 7: "int8", 10: "int64", 13: "float64"}


def _element_type(code: int) -> str:
    if code not in _TYPES:
        raise Unsupported(f"its element type {code} is not supported")
    return _TYPES[code]


def _given_fill(own_type: int) -> Converter:
    def convert(*, values: npt.ArrayLike, shape: Sequence[int] = (), dtype: int = own_type) -> Value:
        array = np.asarray(values, _element_type(dtype))
        ops.require(array.size == prod(shape), f"it has {array.size} values for the shape {list(shape)}")
        return constant(array.reshape(shape))

    return convert


def _constant_fill(
    like: Value | None = None, *, shape: Sequence[int] = (), value: float = 0.0, dtype: int | None = None
) -> Value:
    """Without a type, an integer value that is given makes int64."""
    element = _element_type(dtype or _FLOAT) if dtype or not isinstance(value, int) else INT64
    return ops.broadcast_to(constant(value, element), shape if like is None else like.shape)


def _axis(axis: int | None, order: str) -> int:
    return axis if axis is not None else 1 if is_channels_first(order) else 3


def _concat(*parts: Value, axis: int | None = None, add_axis: int = 0, order: str = "NCHW") -> Value:
    along = _axis(axis, order)
    return ops.concat([ops.unsqueeze(part, [along]) for part in parts] if add_axis else parts, along)


def _split(
    x: Value, *, layer: Layer, axis: int | None = None, split: Sequence[int] = (), order: str = "NCHW"
) -> list[Value]:
    along, count = _axis(axis, order), len(layer.outputs)
    return ops.split(x, along, split or [x.shape[along] // count] * count)


def _reshape(x: Value, given: Value | None = None, *, shape: Sequence[int] = ()) -> list[Value]:
    """An extent of 0 stays as it is. The second result is the old shape."""
    if given:
        require_integers(given, "shape")
    extents = shape if given is None else known_extents(given, "shape")
    return [ops.reshape(x, [n or x.shape[k] for k, n in enumerate(extents)]), constant(x.shape, INT64)]


def _slice(x: Value, *, starts: Sequence[int], ends: Sequence[int]) -> Value:
    """-1 is the position after the last element."""
    bounds = [
        [n + x.shape[axis] + 1 if n < 0 else n for n in pair]
        for axis, pair in enumerate(zip(starts, ends, strict=True))
    ]
    return ops.slice_axes(x, {axis: slice(*pair) for axis, pair in enumerate(bounds)})


CONVERTERS: dict[str, Converter] = {
    "ConstantFill": _constant_fill,
    "GivenTensorBoolFill": _given_fill(5),
    "GivenTensorDoubleFill": _given_fill(13),
    "GivenTensorFill": _given_fill(_FLOAT),
    "GivenTensorInt64Fill": _given_fill(10),
    "GivenTensorIntFill": _given_fill(2),
    **dict.fromkeys(["Alias", "Copy", "CopyCPUToGPU", "CopyGPUToCPU", "StopGradient"], lambda x: x),
    "BatchGather": lambda x, indices: ops.Gather(1)(x, indices),
    "Cast": lambda x, *, to: cast(x, np.dtype(_element_type(to))),
    "Concat": _concat,
    "DepthConcat": _concat,
    "ExpandDims": lambda x, *, dims: ops.unsqueeze(x, dims),
    "Flatten": lambda x, *, axis=1: layers.as_matrix(x, axis),
    "FlattenToVec": lambda x: ops.reshape(x, [x.size]),
    "Gather": lambda x, indices, *, axis=0: ops.Gather(ops.normalize_axis(axis, x.rank))(x, indices),
    "NCHW2NHWC": ops.channels_last,
    "NHWC2NCHW": ops.channels_first,
    "Reshape": _reshape,
    "Shape": lambda x: constant(x.shape, INT64),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda x, *, dims: ops.squeeze(x, dims),
    "Tile": lambda x, *, tiles=1, axis=0: layers.tile_axis(x, axis, tiles),
    "Transpose": lambda x, *, axes=(): ops.transpose(x, axes or reversed(range(x.rank))),
}
