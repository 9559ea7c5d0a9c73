"""Lengths that the data decides, bounded by how the model computes them: by clipping, or by summing a mask."""

import math

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.counts import count
from nnc.ir import Extent, Value, most, symbolic

_DEEPEST_BOUND = 12  # How many operators back a worst case is looked for.


def counted(number: Value) -> Extent:
    """The number as an extent, or 0 if it is negative."""
    bound = upper_bound(number)
    try:
        return count(ops.Max(ops.reshape(number, ()), 0), max(math.ceil(bound), 0) if math.isfinite(bound) else None)
    except Unsupported as error:
        hint = f"{error.hint}. If it comes from an input of the model, you can fix that with --constant NAME=VALUE"
        raise Unsupported(error.message, hint) from None


def upper_bound(x: Value, depth: int = _DEEPEST_BOUND) -> float:
    """Of any element. A run checks a count against it."""
    if (numbers := symbolic(x)) is not None:
        return max(map(most, numbers.flat), default=0)
    if x.dtype.kind == "b":
        return 1
    if (node := x.producer) is None or depth == 0:
        return math.inf
    op, bounds = node.op, (upper_bound(operand, depth - 1) for operand in node.inputs)
    if isinstance(op, ops.Reduce) and op.reduction == "sum":
        return max(next(bounds), 0) * most(math.prod(node.inputs[0].shape[axis] for axis in op.axes))
    if isinstance(op, ops.Reshape | ops.Slice | ops.Gather | ops.Cast):
        return next(bounds)
    if isinstance(op, ops.Reduce) and op.reduction in ("max", "min"):
        return next(bounds)
    if isinstance(op, ops.Concat) or op == ops.Max:
        return max(bounds)
    if op in (ops.Ceil, ops.Floor, ops.Round):
        return bound if math.isinf(bound := next(bounds)) or math.isnan(bound) else math.ceil(bound)
    if op in (ops.Sub, ops.Mul, ops.Div) and (other := node.inputs[1].data) is not None and other.size == 1:
        if op == ops.Sub:
            return next(bounds) - float(other.item())
        if (factor := float(other.item())) > 0:
            return next(bounds) * (factor if op == ops.Mul else 1 / factor)
    return min(bounds) if op == ops.Min else sum(bounds) if op == ops.Add else math.inf
