"""Determinants and inverses of small matrices, as Gauss-Jordan elimination with a few layers for each column."""

import numpy as np

from nnc import ops
from nnc.ir import INT64, Value, constant, limits
from nnc.ops.checks import require_float

_STEPS_PER_COLUMN = 20


def determinant(x: Value) -> Value:
    _require_square(x)
    return ops.reshape(_eliminated(x, passes_zeros=True)[1], x.shape[:-2])


def solve(x: Value, right: Value) -> Value:
    """The result for a singular matrix is not finite."""
    size = _require_square(x)
    reduced, _ = _eliminated(ops.concat([x, right], -1), passes_zeros=False)
    return ops.slice_axes(reduced, {x.rank - 1: slice(size, None)})


def inverse(x: Value) -> Value:
    size = _require_square(x)
    return solve(x, ops.broadcast_to(constant(np.eye(size), x.dtype), x.shape))


def _require_square(x: Value) -> int:
    require_float(x.type)
    ops.require(x.rank >= 2 and x.shape[-1] == x.shape[-2], f"expected square matrices, not {x.type}")
    limits.require_steps(_STEPS_PER_COLUMN * x.shape[-1])
    return x.shape[-1]


def _eliminated(x: Value, passes_zeros: bool) -> tuple[Value, Value]:
    """x with its first columns turned into the identity, and their determinant [..., 1, 1]."""
    down, across = x.rank - 2, x.rank - 1
    rows = limits.arange(x.shape[down], INT64)[:, None]
    product = ops.broadcast_to(constant(1, x.dtype), (*x.shape[:down], 1, 1))
    for k in range(len(rows)):
        column = {across: slice(k, k + 1)}
        best = ops.ArgReduce(down, "max")(ops.Where(rows >= k, ops.Abs(ops.slice_axes(x, column)), -1))
        is_best = ops.Equal(best, rows)
        leading = ops.Reduce("sum", (down,))(ops.Where(is_best, x, 0))
        x = ops.Where(is_best, ops.slice_axes(x, {down: slice(k, k + 1)}), x)
        pivot = ops.slice_axes(leading, column)
        product = ops.Mul(product, ops.Where(ops.Equal(best, k), pivot, ops.Neg(pivot)))
        leading = ops.Div(leading, ops.Where(ops.Equal(pivot, 0), 1, pivot) if passes_zeros else pivot)
        x = ops.Where(rows == k, leading, ops.Sub(x, ops.Mul(ops.slice_axes(x, column), leading)))
    return x, product
