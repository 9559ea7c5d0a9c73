"""Arithmetic that takes several operators to spell."""

import numpy as np

from nnc import ops
from nnc.importers.operands import cast, with_rank
from nnc.ir import FLOAT32, INT32, Value

_FLOAT64 = np.dtype(np.float64)


def square(x: Value) -> Value:
    return ops.Mul(x, x)


def floor_div(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":  # LiteRT divides in double precision, so that 1 // 0.1 is 9.
        return cast(ops.Floor(ops.Div(cast(a, _FLOAT64), cast(b, _FLOAT64))), a.dtype)
    was_rounded_up = ops.Not(ops.Equal(ops.FloorMod(a, b), ops.TruncMod(a, b)))
    return ops.Sub(ops.Div(a, b), cast(was_rounded_up, a.dtype))


def right_shift(x: Value, bits: Value) -> Value:
    return ops.ShiftRight(x, ops.clip(bits, 0, 8 * x.dtype.itemsize - 1))


def select(condition: Value, if_true: Value, if_false: Value) -> Value:
    """A vector of conditions picks whole rows."""
    return ops.Where(with_rank(condition, if_true.rank), if_true, if_false)


def bucketize(x: Value, *, boundaries: tuple[float, ...] | None = None) -> Value:
    """How many of the sorted boundaries are not above each element."""
    edges = np.array(boundaries or (), x.dtype if x.dtype.kind == "f" else FLOAT32)
    passed = ops.Not(ops.Less(cast(ops.unsqueeze(x, [-1]), edges.dtype), edges))
    return ops.squeeze(ops.Reduce("sum", (x.rank,))(cast(passed, INT32)), [-1])
