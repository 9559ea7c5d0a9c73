"""Ranges and slices whose lengths the model computes, from the sizes or from the data."""

import math

import numpy as np

from nnc import ops
from nnc.importers.counts import count
from nnc.importers.extents import as_extents
from nnc.importers.offsets import Offset, counted_extents, integer_range
from nnc.importers.operands import cast, known
from nnc.importers.worst_case import counted
from nnc.ir import INT64, Extent, TensorType, Value, constant, limits, maximum
from nnc.ops.checks import common_dtype


def length(operand: Value, what: str) -> Extent:
    ops.require(operand.size == 1, f"its {what} {operand.type} must be one number")
    return counted_extents(operand, what)[0]


def arange(start: Value, limit: Value, delta: Value) -> Value:
    dtype = common_dtype(start.type, limit.type, delta.type)
    start, limit, delta = (ops.reshape(x, ()) for x in (start, limit, delta))
    if all(x.data is not None for x in (start, limit, delta)) or dtype.kind == "b":
        return _constant_range(start, limit, delta)
    if dtype.kind != "f":
        return integer_range(start, limit, delta)
    ops.require(delta.data is None or bool(delta.data), "its range never ends")
    steps = cast(ops.Ceil(ops.Div(ops.Sub(limit, start), delta)), INT64)
    known_steps = as_extents(steps)
    extent = counted(steps) if known_steps is None else maximum(known_steps[0], 0)
    return ops.Add(ops.Mul(ops.arange(extent, dtype), delta), start)


def _constant_range(start: Value, limit: Value, delta: Value) -> Value:
    first, end, step = (known(x, "range") for x in (start, limit, delta))
    with np.errstate(all="ignore"):
        steps = float((end - first) / step) if start.dtype.kind != "b" else math.nan
    ops.require(0 <= steps < math.inf, f"steps of {step} do not lead from {first} to {end}")
    (size,) = TensorType((math.ceil(steps),), start.dtype).largest_shape
    # LiteRT adds the steps up one by one, which rounds differently from multiplying.
    limits.reserve(2, size, dtype=start.dtype)
    increments = np.full(size, step)
    increments[:1] = first
    return constant(np.cumsum(increments, dtype=start.dtype))


def span(x: Value, axis: int, start: Extent, size: Extent) -> ops.Span:
    """`size` elements from `start` on, or for -1 all that follow. It is an error if they leave x."""
    size = x.shape[axis] - start if size == -1 else size
    for margin in start, size, x.shape[axis] - start - size:
        ops.require_at_least(margin, 0, f"the slice leaves {x.type}")
    return ops.Span(start, size)


def part(x: Value, axis: int, start: Offset, size: Offset) -> Value:
    """The elements of such a `span`, where its start or its size depends on the data."""
    extent = x.shape[axis]
    if size.is_known and size.amount != -1:
        kept = span(x, axis, 0, size.amount).length
        return x if kept == extent else ops.Gather(axis)(x, ops.Add(start.value, ops.arange(kept)))
    rest = ops.Sub(extent, start.value)
    number = rest if size.is_known else ops.Where(ops.Equal(size.value, -1), rest, size.value)
    # A run refuses a negative count.
    number = ops.Where(ops.And(ops.LessEqual(0, start.value), ops.LessEqual(number, rest)), number, -1)
    if start.is_known:
        room = span(x, axis, start.amount, -1).length
        return ops.slice_axes(x, {axis: ops.Span(start.amount, count(number, room))})
    return ops.Gather(axis)(x, ops.Add(start.value, ops.arange(count(number, extent))))
