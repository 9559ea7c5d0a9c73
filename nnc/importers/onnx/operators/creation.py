"""Operators whose result is known at compile time, or nearly so."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import SparseTensorProto, TensorProto

from nnc import ops
from nnc.importers.offsets import moving_range
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import Ints, converts, scalar
from nnc.importers.onnx.tensors import element_type
from nnc.importers.operands import known, known_ints
from nnc.ir import FLOAT32, INT64, TensorType, Value, constant, limits


@converts("Constant")
def literal(
    *,
    layer: NodeLayer,
    value: TensorProto | None = None,
    sparse_value: SparseTensorProto | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Value:
    forms = [constant(layer.scope.read(tensor)) for tensor in (value, sparse_value) if tensor is not None]
    forms += [constant(numbers, FLOAT32) for numbers in (value_float, value_floats) if numbers is not None]
    forms += [constant(numbers, INT64) for numbers in (value_int, value_ints) if numbers is not None]
    ops.require(len(forms) == 1, f"it must have one value, not {len(forms)}")
    return forms[0]


@converts("ConstantOfShape")
def filled(shape: Value, *, layer: NodeLayer, value: TensorProto | None = None) -> Value:
    fill = constant(0, FLOAT32) if value is None else scalar(constant(layer.scope.read(value)), "value")
    return ops.broadcast_to(fill, known_ints(shape, "shape"))


@converts("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return constant(x.shape[start:end], INT64)


@converts("Size")
def size_of(x: Value) -> Value:
    return constant(x.size, INT64)


@converts("EyeLike")
def eye_like(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    ops.require(x.rank == 2, f"expected a matrix, not {x.type}")
    limits.reserve(*x.shape)
    return constant(np.eye(x.shape[0], x.shape[1], k, x.dtype if dtype is None else element_type(dtype)))


@converts("Range")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = TensorProto.FLOAT) -> Value:
    start, limit, delta = (scalar(x, "range") for x in (start, limit, delta))
    if moving := moving_range(start, limit, delta):
        return moving
    first, end, step = (known(x, "range").item() for x in (start, limit, delta))
    ops.require(step != 0 and all(map(math.isfinite, (first, end, step))), "its range never ends")
    count = math.ceil((end - first) / step) if start.dtype.kind == "f" else -((first - end) // step)
    result = TensorType((max(count, 0),), start.dtype)
    return constant(first + limits.arange(result.size) * step, result.dtype)
