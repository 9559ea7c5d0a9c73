"""Reductions, scans and normalizations."""

from functools import reduce
from math import prod

from nnc import ops
from nnc.importers.operands import cast, integer, integers, require_rank
from nnc.importers.source import Converter
from nnc.ir import INT64, Value
from nnc.ops.checks import require_float


def reducer(reduction: ops.Reduction) -> Converter:
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        given = integers(axes, "axes")
        if not given or x.rank == 0:
            return x
        reduced = tuple({ops.normalize_axis(axis, x.rank) for axis in given})
        if reduction == "mean" and x.dtype.kind != "f":
            total = ops.Reduce("sum", reduced)(cast(x, INT64))
            result = cast(ops.Div(total, prod(x.shape[axis] for axis in reduced)), x.dtype)
        else:
            result = ops.Reduce(reduction, reduced)(x)
        return result if keep_dims else ops.squeeze(result, reduced)

    return convert


def _shifted(x: Value, axis: int, steps: int) -> Value:
    """Moves the elements towards the end of an axis, or for negative steps its start. Zeros fill the gap."""
    return ops.pad(x, [(steps, -steps) if k == axis else (0, 0) for k in range(x.rank)])


def cumsum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    """Each round doubles how many elements every sum covers."""
    along, direction = ops.normalize_axis(integer(axis, "axis"), x.rank), -1 if reverse else 1
    if exclusive and x.size:
        x = _shifted(x, along, direction)
    covered = 1
    while covered < x.shape[along]:
        x = ops.Add(x, _shifted(x, along, direction * covered))
        covered *= 2
    return x


def local_response_normalization(
    x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    """x / (bias + alpha * the sum of the squares within `radius` channels) ** beta"""
    require_rank(x, 4)
    require_float(x.type)
    ops.require(radius >= 0, f"its radius {radius} must not be negative")
    channels = x.shape[-1]
    reach = min(radius, channels)
    squares = ops.pad(ops.Mul(x, x), [(0, 0)] * 3 + [(reach, reach)])
    total = reduce(ops.Add, (ops.slice_axes(squares, {-1: slice(k, k + channels)}) for k in range(2 * reach + 1)))
    return ops.Mul(x, ops.Pow(ops.Add(ops.Mul(total, alpha), bias), -beta))
