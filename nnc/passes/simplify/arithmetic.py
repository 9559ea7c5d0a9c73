"""Constants and identities. None of them turns an infinity or a NaN into anything else, so x * 0 stays."""

from collections.abc import Sequence

import numpy as np

from nnc import ops
from nnc.ir import Array, Graph, Nested, Node, Op, Value, constant, least
from nnc.ops.custom import Custom
from nnc.passes.matching import Number, X, compact, has_whole_weights, is_kind, is_op, producer
from nnc.passes.rewrite import replace_node, rewrite
from nnc.passes.size_tables import at_every_size, is_table

# They jump, or their domain ends, at values that an exact quotient can hit: floor(49 * (1 / 49)) is 0.
_JUMPS = (ops.Floor, ops.Ceil, ops.Round, ops.Sign, ops.Cast, ops.FloorMod, ops.TruncMod, ops.Quantize)
_COMPARISONS = (ops.Equal, ops.Less, ops.LessEqual, ops.Suppress)
_BOUNDED = (ops.Sqrt, ops.Pow, ops.Log, ops.Log1p, ops.Asin, ops.Acos, ops.Acosh, ops.Atanh)
_OPAQUE = (Nested, Custom)


@rewrite(Op)
def fold_constants(node: Node) -> Sequence[Value] | None:
    """Applying an operator to constants computes it, unless that divides by zero."""
    if not node.op.foldable or any(value.data is None for value in node.inputs):
        return None
    results = node.op.apply(*node.inputs)
    return None if results[0].producer else results


@rewrite(ops.Less, ops.LessEqual, ops.Equal)
def decide_comparison(node: Node) -> Value | None:
    """One of tables that comes out the same at all sizes, as arange(n) >= 0 does in an attention mask."""
    for answer in (True, False) if is_table(node.output) else ():
        if at_every_size(node.output, np.all if answer else lambda each: not each.any()):
            return ops.broadcast_to(constant(answer), node.output.shape)
    return None


@rewrite(ops.Pointwise)
def broadcast_implicitly(node: Node) -> Value | None:
    """f(broadcast(x), y) == broadcast(f(x, y)). A constant that repeats itself is a broadcast too."""
    if least(node.output.size) == 0 and node.op.may_fail(node.inputs):
        return None  # On no elements it cannot fail.
    operands = [_before_broadcast(value) for value in node.inputs]
    return ops.broadcast_to(node.rebuilt(*operands), node.output.shape) if operands != list(node.inputs) else None


def _before_broadcast(value: Value) -> Value:
    if value.data is not None and value.data.size > 1 and (smallest := compact(value.data)).size < value.data.size:
        return constant(smallest)
    return broadcast.inputs[0] if (broadcast := producer(value, ops.Broadcast)) else value


@rewrite(X + 0, X - 0, X * 1, X / 1)
def drop_neutral_operand(node: Node, x: Value) -> Value:
    return ops.broadcast_to(x, node.output.shape)


@rewrite(is_op(ops.Max, ops.Min)(X, Number("bound")))
def drop_idle_bound(node: Node, x: Value, bound: float) -> Value | None:
    """max(x, lowest) == min(x, highest) == x"""
    limit = ops.lowest(x.dtype) if node.op == ops.Max else ops.highest(x.dtype)
    return ops.broadcast_to(x, node.output.shape) if bound == limit else None


@rewrite(is_op(ops.Pow)(X, Number("exponent")))
def expand_small_power(node: Node, x: Value, exponent: float) -> Value | None:
    """x ** 1 == x, x ** 2 == x * x, x ** 3 == x * x * x, x ** 0.5 == sqrt(x) and x ** -1 == 1 / x."""
    if exponent == 1:
        power = x
    elif exponent == 2:
        power = ops.Mul(x, x)
    elif exponent == 3:
        power = ops.Mul(ops.Mul(x, x), x)
    elif exponent == 0.5:
        power = ops.Sqrt(x)
    elif exponent == -1 and x.dtype.kind == "f":
        power = ops.Div(1, x)
    else:
        return None
    return ops.broadcast_to(power, node.output.shape)


@rewrite(is_op(ops.Select)(Number("condition")))
def select_statically(node: Node, condition: bool) -> Value:
    """where(true, a, b) == a, and where(false, a, b) == b."""
    return ops.broadcast_to(node.inputs[1 if condition else 2], node.output.shape)


@rewrite(ops.Cast)
def drop_lossless_cast(node: Node) -> Value | None:
    """cast(x) == x for x's own type, also by way of a wider type of the same kind."""
    (x,), dtype = node.inputs, node.output.dtype
    if x.dtype == dtype:
        return x
    if (widening := producer(x, ops.Cast)) and (source := widening.inputs[0]).dtype == dtype:
        return source if dtype.kind in ("b", x.dtype.kind) and np.can_cast(dtype, x.dtype) else None
    return None


def multiply_by_reciprocals(graph: Graph, is_body: bool) -> Graph:
    """x / c == x * (1 / c), to within the last bit. That bit must not decide anything."""
    if not any(node.op == ops.Div and node.inputs[1].data is not None for node in graph.nodes):
        return graph
    graph = graph.copy()
    sensitive = _sensitive_nodes(graph, is_body)
    for node in graph.nodes:
        if node.op == ops.Div and (divisor := node.inputs[1].data) is not None and _has_reciprocal(divisor):
            is_exact = (np.abs(np.frexp(divisor)[0]) == 0.5).all()
            if is_exact or node not in sensitive:
                replace_node(graph, node, ops.Mul(node.inputs[0], np.reciprocal(divisor)))
    return graph


def _sensitive_nodes(graph: Graph, is_body: bool) -> set[Node]:
    """The nodes whose last bit may matter. A sum of products has no exact result to lose, unless it is counting."""
    # What reads a body's results, or the state in the next run, is out of sight.
    read_elsewhere = graph.roots if is_body else graph.roots[len(graph.outputs) :]
    sensitive = {root.producer for root in read_elsewhere if root.producer}
    for node in reversed(graph.nodes):
        is_read_closely = any(user in sensitive for value in node.outputs for user in value.users)
        is_product = isinstance(node.op, ops.Conv | ops.ConvTranspose | ops.MatMul)
        if is_kind(node.op, *_JUMPS, *_COMPARISONS, *_BOUNDED, *_OPAQUE) or (
            is_read_closely and (not is_product or has_whole_weights(node))
        ):
            sensitive.add(node)
    return sensitive


def _has_reciprocal(divisor: Array) -> bool:
    if divisor.dtype.kind != "f":
        return False
    tiny = np.finfo(divisor.dtype).smallest_normal
    return bool(((np.abs(divisor) >= tiny) & (np.abs(divisor) <= 1 / tiny)).all())
