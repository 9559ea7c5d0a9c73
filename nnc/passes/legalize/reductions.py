"""Reduction kernels see a tensor as [outer, reduced, inner]; those that normalise take only float32."""

from collections.abc import Sequence
from itertools import groupby

from nnc.ir import FLOAT32, Node, Shape, Value
from nnc.ops import Add, Cast, Div, Equal, Exp, Log1p, Mul, Normalize, Reduce, Softmax, Sqrt, Sub, Where
from nnc.passes.rewrite import rewrite


def consecutive_runs(axes: Sequence[int], shape: Shape) -> list[tuple[int, ...]]:
    """`axes`, in groups that are each one block of memory. An axis of extent 1 neither counts nor separates."""
    long_axes = (axis for axis, extent in enumerate(shape) if extent != 1)
    return [tuple(run) for reduced, run in groupby(long_axes, lambda axis: axis in axes) if reduced]


def has_normalize_kernel(x: Value, axes: Sequence[int]) -> bool:
    return x.dtype == FLOAT32 and len(consecutive_runs(axes, x.shape)) <= 1


@rewrite(Reduce)
def reduce_in_runs(node: Node) -> Value | None:
    """reduce(x, a + b) == reduce(reduce(x, a), b)"""
    assert isinstance(node.op, Reduce)
    (x,) = node.inputs
    runs = consecutive_runs(node.op.axes, x.shape)
    if len(runs) <= 1:
        return None
    for run in runs:
        x = Reduce(node.op.reduction, run)(x)
    return x


@rewrite(Normalize)
def spell_out_normalize(node: Node) -> Value | None:
    """normalize(x) == c / sqrt(mean(c * c) + epsilon), where c == x - mean(x)."""
    assert isinstance(node.op, Normalize)
    (x,) = node.inputs
    return None if has_normalize_kernel(x, node.op.axes) else normalized(x, node.op)


def normalized(x: Value, op: Normalize) -> Value:
    mean = Reduce("mean", op.axes)
    centred = Sub(x, mean(x))
    return Div(centred, Sqrt(Add(mean(Mul(centred, centred)), op.epsilon)))


@rewrite(Softmax)
def spell_out_softmax(node: Node) -> Value | None:
    """softmax(x) == exp(s) / sum(exp(s)), where s == x - max(x)."""
    assert isinstance(node.op, Softmax)
    (x,), axes = node.inputs, (node.op.axis,)
    if x.dtype == FLOAT32:
        return None
    shifted = Sub(x, Reduce("max", axes)(x))
    powers, total = Exp(shifted), Reduce("sum", axes)
    if not node.op.log:
        return Div(powers, total(powers))
    is_peak = Equal(shifted, 0)
    ties = Sub(total(Cast(x.dtype)(is_peak)), 1)
    return Sub(shifted, Log1p(Add(total(Where(is_peak, 0, powers)), ties)))


RULES = [reduce_in_runs, spell_out_normalize, spell_out_softmax]
