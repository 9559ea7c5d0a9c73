"""Reductions and scans."""

from collections.abc import Callable
from math import prod
from typing import Literal

import numpy as np

from nnc import ops
from nnc.importers import layers
from nnc.importers.counts import checked_count
from nnc.importers.extents import as_extents
from nnc.importers.onnx.operators.common import Ints, converts, floating, known_int, listed_ints
from nnc.importers.operands import cast
from nnc.ir import INT64, Value

Axes = tuple[int, ...]


def p_norm(x: Value, p: float, total: Callable[[Value], Value]) -> Value:
    ops.require(p > 0, f"its p must be positive, not {p}")
    if p == 1:
        return total(ops.Abs(x))
    if p == 2:
        return ops.Sqrt(total(ops.Mul(x, x)))
    return ops.Pow(total(ops.Pow(ops.Abs(x), p)), 1 / p)


def _reduce(reduction: ops.Reduction, x: Value, axes: Axes) -> Value:
    return ops.Reduce(reduction, axes)(x) if axes else x


def _mean(x: Value, axes: Axes) -> Value:
    if x.dtype.kind == "f":
        return _reduce("mean", x, axes)
    return ops.Div(_reduce("sum", floating(x), axes), prod(x.shape[axis] for axis in axes))


def _log_sum_exp(x: Value, axes: Axes) -> Value:
    """Shifted by the maximum, where that is finite, so that nothing overflows."""
    x = floating(x)
    peak = _reduce("max", x, axes)
    shift = ops.Where(ops.Less(ops.Abs(peak), np.inf), peak, 0)
    return ops.Add(ops.Log(_reduce("sum", ops.Exp(ops.Sub(x, shift)), axes)), shift)


_REDUCTIONS: dict[str, Callable[[Value, Axes], Value]] = {
    "ReduceSum": lambda x, axes: _reduce("sum", x, axes),
    "ReduceProd": lambda x, axes: _reduce("product", x, axes),
    "ReduceMax": lambda x, axes: _reduce("max", x, axes),
    "ReduceMin": lambda x, axes: _reduce("min", x, axes),
    "ReduceMean": _mean,
    "ReduceSumSquare": lambda x, axes: _reduce("sum", ops.Mul(x, x), axes),
    "ReduceL1": lambda x, axes: p_norm(x, 1, lambda powers: _reduce("sum", powers, axes)),
    "ReduceL2": lambda x, axes: p_norm(floating(x), 2, lambda powers: _reduce("sum", powers, axes)),
    "ReduceLogSum": lambda x, axes: ops.Log(_reduce("sum", floating(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _register_reduction(name: str, function: Callable[[Value, Axes], Value]) -> None:
    @converts(name)
    def reduction(
        x: Value,
        operand: Value | None = None,
        *,
        axes: Ints | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        listed = listed_ints(operand, axes, "axes") or range(0 if noop_with_empty_axes else x.rank)
        reduced = tuple(sorted({ops.normalize_axis(axis, x.rank) for axis in listed}))
        result = cast(function(x, reduced), x.dtype)
        return result if keepdims else ops.squeeze(result, reduced)


def _register_search(name: str, extreme: Literal["max", "min"]) -> None:
    @converts(name)
    def search(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        found = ops.ArgReduce(ops.normalize_axis(axis, x.rank), extreme, bool(select_last_index))(x)
        return found if keepdims else ops.squeeze(found, [axis])


@converts("TopK")
def top_k(
    x: Value, operand: Value | None = None, *, axis: int = -1, k: int | None = None, largest: int = 1, sorted: int = 1
) -> tuple[Value, Value]:
    """Without `sorted` any order will do."""
    axis = ops.normalize_axis(axis, x.rank)
    ops.require(k is None and operand.size == 1 if operand else k is not None, "its k must be a single value")
    (wanted,) = as_extents(operand) or [checked_count(operand, x.shape[axis])] if operand else [k or 0]
    values, indices = ops.TopK(axis, wanted, bool(largest)).apply(x)
    return values, cast(indices, INT64)


def _register_scan(name: str, combine: ops.Function, neutral: int) -> None:
    @converts(name)
    def scan(x: Value, axis_operand: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
        return layers.cumulative(x, known_int(axis_operand, "axis"), combine, neutral, exclusive, reverse)


@converts("LogCumSumExp")
def log_cumulative_sum_exp(x: Value, *, axis: int = 0) -> Value:
    def log_add_exp(a: Value, b: Value) -> Value:
        gap = ops.Where(ops.Equal(a, b), 0, ops.Abs(ops.Sub(a, b)))  # Equal infinities have no difference.
        return ops.Add(ops.Max(a, b), ops.Log1p(ops.Exp(ops.Neg(gap))))

    return layers.cumulative(x, axis, log_add_exp, -np.inf)


for _name, _function in _REDUCTIONS.items():
    _register_reduction(_name, _function)
_register_search("ArgMax", "max")
_register_search("ArgMin", "min")
_register_scan("CumSum", ops.Add, 0)
_register_scan("CumProd", ops.Mul, 1)
