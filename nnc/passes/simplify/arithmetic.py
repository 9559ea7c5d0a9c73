"""Constants and identities. None of them turns an infinity or a NaN into anything else, so x * 0 stays."""

from collections.abc import Sequence

import numpy as np

from nnc.ir import Node, Op, Value, constant
from nnc.ops import (
    Broadcast,
    Cast,
    Div,
    Max,
    Min,
    Mul,
    Pointwise,
    Pow,
    Select,
    Sqrt,
    broadcast_to,
    highest,
    lowest,
)
from nnc.passes.matching import compact, producer
from nnc.passes.patterns import Number, X, is_op
from nnc.passes.rewrite import rewrite


@rewrite(Op)
def fold_constants(node: Node) -> Sequence[Value] | None:
    """Applying an operator to constants computes it, unless that divides by zero."""
    if not node.op.foldable or any(value.data is None for value in node.inputs):
        return None
    results = node.op.apply(*node.inputs)
    return None if results[0].producer else results


@rewrite(Pointwise)
def broadcast_implicitly(node: Node) -> Value | None:
    """f(broadcast(x), y) == broadcast(f(x, y)). A constant that repeats itself is a broadcast too."""
    operands = [_before_broadcast(value) for value in node.inputs]
    return broadcast_to(node.rebuilt(*operands), node.output.shape) if operands != list(node.inputs) else None


def _before_broadcast(value: Value) -> Value:
    if value.data is not None and value.size > 1 and (smallest := compact(value.data)).size < value.size:
        return constant(smallest)
    return broadcast.inputs[0] if (broadcast := producer(value, Broadcast)) else value


@rewrite(X + 0, X - 0, X * 1, X / 1)
def drop_neutral_operand(node: Node, x: Value) -> Value:
    return broadcast_to(x, node.output.shape)


@rewrite(is_op(Max, Min)(X, Number("bound")))
def drop_idle_bound(node: Node, x: Value, bound: float) -> Value | None:
    """max(x, lowest) == min(x, highest) == x"""
    return broadcast_to(x, node.output.shape) if bound == (lowest if node.op == Max else highest)(x.dtype) else None


@rewrite(is_op(Pow)(X, Number("exponent")))
def expand_small_power(node: Node, x: Value, exponent: float) -> Value | None:
    """x ** 1 == x, x ** 2 == x * x, x ** 3 == x * x * x, x ** 0.5 == sqrt(x) and x ** -1 == 1 / x."""
    if exponent == 1:
        power = x
    elif exponent == 2:
        power = Mul(x, x)
    elif exponent == 3:
        power = Mul(Mul(x, x), x)
    elif exponent == 0.5:
        power = Sqrt(x)
    elif exponent == -1 and x.dtype.kind == "f":
        power = Div(1, x)
    else:
        return None
    return broadcast_to(power, node.output.shape)


@rewrite(is_op(Select)(Number("condition")))
def select_statically(node: Node, condition: bool) -> Value:
    """where(true, a, b) == a, and where(false, a, b) == b."""
    return broadcast_to(node.inputs[1 if condition else 2], node.output.shape)


@rewrite(Cast)
def drop_lossless_cast(node: Node) -> Value | None:
    """cast(x) == x for x's own type, also by way of a wider type of the same kind."""
    (x,), dtype = node.inputs, node.output.dtype
    if x.dtype == dtype:
        return x
    if (widening := producer(x, Cast)) and (source := widening.inputs[0]).dtype == dtype:
        return source if dtype.kind in ("b", x.dtype.kind) and np.can_cast(dtype, x.dtype) else None
    return None


RULES = [
    fold_constants,
    broadcast_implicitly,
    drop_neutral_operand,
    drop_idle_bound,
    expand_small_power,
    select_statically,
    drop_lossless_cast,
]
