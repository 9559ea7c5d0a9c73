"""Reductions, scans and normalizations."""

from collections.abc import Callable
from math import prod

from nnc import ops
from nnc.importers import layers
from nnc.importers.operands import cast, integer, integers, require_rank
from nnc.ir import INT64, Value
from nnc.ops.checks import require_float


def reducer(reduction: ops.Reduction) -> Callable[..., Value]:
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        given = integers(axes, "axes")
        if not given or x.rank == 0:
            return x
        reduced = tuple({ops.normalize_axis(axis, x.rank) for axis in given})
        if reduction == "mean" and x.dtype.kind != "f":
            total = ops.Reduce("sum", reduced)(cast(x, INT64))
            result = cast(ops.Div(total, max(prod(x.shape[axis] for axis in reduced), 1)), x.dtype)
        else:
            result = ops.Reduce(reduction, reduced)(x)
        return result if keep_dims else ops.squeeze(result, reduced)

    return convert


def cumsum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return layers.cumulative(x, integer(axis, "axis"), ops.Add, 0, exclusive, reverse)


def cumprod(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return layers.cumulative(x, integer(axis, "axis"), ops.Mul, 1, exclusive, reverse)


def local_response_normalization(
    x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    require_rank(x, 4)
    require_float(x.type)
    ops.require(radius >= 0, f"its radius {radius} must not be negative")
    return layers.local_response_norm(x, 3, 2 * radius + 1, bias, alpha, beta)
