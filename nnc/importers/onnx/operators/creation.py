"""Operators whose result is known at compile time, or nearly so."""

from collections.abc import Sequence

import numpy as np
from onnx import SparseTensorProto, TensorProto

from nnc import ops
from nnc.importers.extents import as_extents
from nnc.importers.layers import places_along
from nnc.importers.offsets import counted_extents, integer_range
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import Ints, converts, scalar
from nnc.importers.onnx.tensors import element_type
from nnc.importers.operands import cast
from nnc.importers.worst_case import counted
from nnc.ir import FLOAT32, INT64, TensorType, Value, constant, maximum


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
    return ops.broadcast_to(fill, counted_extents(shape, "shape"))


@converts("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return constant(np.array(x.shape[start:end], object), INT64)


@converts("Size")
def size_of(x: Value) -> Value:
    return constant(x.size, INT64)


@converts("EyeLike")
def eye_like(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    ops.require(x.rank == 2, f"expected a matrix, not {x.type}")
    diagonals = ops.Sub(places_along(x.shape[1], 1, 2), places_along(x.shape[0], 0, 2))
    return cast(ops.Equal(diagonals, k), x.dtype if dtype is None else element_type(dtype))


@converts("Range")
def arange(start: Value, limit: Value, delta: Value, *, stash_type: int = TensorProto.FLOAT) -> Value:
    start, limit, delta = (scalar(x, "range") for x in (start, limit, delta))
    if start.dtype.kind != "f":
        return integer_range(start, limit, delta)
    first, end, step = (cast(x, np.dtype(np.float64)) for x in (start, limit, delta))
    is_finite = all(x.data is None or np.isfinite(x.data) for x in (first, end, step))
    ops.require(is_finite and (step.data is None or bool(step.data)), "its range never ends")
    span = end if first.data == 0 else ops.Sub(end, first)
    steps = cast(ops.Ceil(span if step.data == 1 else ops.Div(span, step)), INT64)
    (count,) = as_extents(steps) or [counted(steps)]
    result = TensorType((maximum(count, 0),), start.dtype)
    if first.data == 0 and step.data == 1:
        return ops.arange(result.size, result.dtype)
    return cast(ops.Add(first, ops.Mul(ops.arange(result.size, first.dtype), step)), result.dtype)
