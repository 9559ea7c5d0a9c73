"""Reduction kernels see a tensor as [outer, reduced, inner]; those that normalise take only float32."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

import numpy as np

from nnc.ir import FLOAT32, Node, Shape, Value
from nnc.ops import Add, Cast, Div, Equal, Exp, Log1p, Mul, Normalize, Reduce, Scatter, Softmax, Sqrt, Sub, Where
from nnc.ops.reduction import is_long_sum
from nnc.passes.rewrite import rewrite

_WIDEN = Cast(np.dtype(np.float64))


def consecutive_runs(axes: Sequence[int], shape: Shape) -> list[tuple[int, ...]]:
    """`axes`, in groups that are each one block of memory. An axis of extent 1 neither counts nor separates."""
    long_axes = (axis for axis, extent in enumerate(shape) if extent != 1)
    return [tuple(run) for reduced, run in groupby(long_axes, lambda axis: axis in axes) if reduced]


def has_normalize_kernel(x: Value, axes: Sequence[int]) -> bool:
    return x.dtype == FLOAT32 and len(consecutive_runs(axes, x.shape)) <= 1


@rewrite(Reduce)
def widen_long_product(node: Node, op: Reduce) -> Value | None:
    """Every factor adds a rounding error, in whatever order they are taken, so many are multiplied in float64."""
    (x,) = node.inputs
    if op.reduction != "product" or x.dtype != FLOAT32 or not is_long_sum(prod(x.shape[axis] for axis in op.axes)):
        return None
    return Cast(FLOAT32)(node.rebuilt(_WIDEN(x)))


@rewrite(Scatter)
def widen_long_scatter(node: Node, op: Scatter) -> Value | None:
    """The kernel combines updates in place, so where many may meet in one row it does so in float64."""
    x, places, updates = node.inputs
    if op.combine not in (Add, Sub, Mul, Div) or x.dtype != FLOAT32:
        return None
    most = places.size if places.data is None else np.unique(places.data, return_counts=True)[1].max(initial=0)
    if not is_long_sum(most):
        return None
    return Cast(FLOAT32)(node.rebuilt(_WIDEN(x), places, _WIDEN(updates)))


@rewrite(Reduce)
def reduce_in_runs(node: Node, op: Reduce) -> Value | None:
    """reduce(x, a + b) == reduce(reduce(x, a), b)"""
    (x,) = node.inputs
    runs = consecutive_runs(op.axes, x.shape)
    if len(runs) <= 1:
        return None
    for run in runs:
        x = Reduce(op.reduction, run)(x)
    return x


@rewrite(Normalize)
def spell_out_normalize(node: Node, op: Normalize) -> Value | None:
    """normalize(x) == c / sqrt(mean(c * c) + epsilon), where c == x - mean(x)."""
    (x,) = node.inputs
    return None if has_normalize_kernel(x, op.axes) else normalized(x, op)


def normalized(x: Value, op: Normalize) -> Value:
    mean = Reduce("mean", op.axes)
    centred = Sub(x, mean(x)) if op.centres else x
    return Div(centred, Sqrt(Add(mean(Mul(centred, centred)), op.epsilon)))


@rewrite(Softmax)
def spell_out_softmax(node: Node, op: Softmax) -> Value | None:
    """softmax(x) == exp(s) / sum(exp(s)), where s == x - max(x)."""
    (x,), axes = node.inputs, (op.axis,)
    if x.dtype == FLOAT32:
        return None
    shifted = Sub(x, Reduce("max", axes)(x))
    powers, total = Exp(shifted), Reduce("sum", axes)
    if not op.log:
        return Div(powers, total(powers))
    is_peak = Equal(shifted, 0)
    ties = Sub(total(Cast(x.dtype)(is_peak)), 1)
    return Sub(shifted, Log1p(Add(total(Where(is_peak, 0, powers)), ties)))
