"""Operators that read, change or fill a shape."""

import math

import numpy as np

from nnc import ops
from nnc.importers.offsets import moving_range
from nnc.importers.operands import integers, known, pairs
from nnc.ir import TensorType, Value, constant, limits
from nnc.ops.checks import broadcast_shape, common_dtype


def squeeze(x: Value, *, squeeze_dims: tuple[int, ...] | None = None) -> Value:
    return ops.squeeze(x, squeeze_dims or [axis for axis, extent in enumerate(x.shape) if extent == 1])


def pad(x: Value, paddings: Value, fill: Value | None = None) -> Value:
    return ops.pad(x, pairs(paddings, "paddings", x.rank), fill=0 if fill is None else ops.reshape(fill, ()))


def broadcast_args(a: Value, b: Value) -> Value:
    return constant(broadcast_shape(tuple(integers(a, "shapes")), tuple(integers(b, "shapes"))), a.dtype)


def sequence(start: Value, limit: Value, delta: Value) -> Value:
    dtype = common_dtype(start.type, limit.type, delta.type)
    start, limit, delta = (ops.reshape(x, ()) for x in (start, limit, delta))
    if moving := moving_range(start, limit, delta):
        return moving
    first, end, step = (known(x, "range") for x in (start, limit, delta))
    with np.errstate(all="ignore"):
        steps = float((end - first) / step) if dtype.kind != "b" else math.nan
    ops.require(0 <= steps < math.inf, f"steps of {step} do not lead from {first} to {end}")
    result = TensorType((math.ceil(steps),), dtype)
    # LiteRT adds the steps up one by one, which rounds differently from multiplying.
    limits.reserve(2, result.size, dtype=dtype)
    increments = np.full(result.shape, step)
    increments[:1] = first
    return constant(np.cumsum(increments, dtype=dtype))
