"""x / c == x * (1 / c), to within the last bit. That bit must not decide anything."""

import numpy as np

from nnc import ops
from nnc.ir import Array, Graph, Nested, Node
from nnc.ops.custom import Custom
from nnc.passes.matching import has_whole_weights, is_kind
from nnc.passes.rewrite import replace_node

# They jump, or their domain ends, at values that an exact quotient can hit: floor(49 * (1 / 49)) is 0.
_JUMPS = (ops.Floor, ops.Ceil, ops.Round, ops.Sign, ops.Cast, ops.FloorMod, ops.TruncMod, ops.Quantize)
_COMPARISONS = (ops.Equal, ops.Less, ops.LessEqual, ops.Suppress)
_BOUNDED = (ops.Sqrt, ops.Pow, ops.Log, ops.Log1p, ops.Asin, ops.Acos, ops.Acosh, ops.Atanh)
_OPAQUE = (Nested, Custom)


def multiply_by_reciprocals(graph: Graph, is_body: bool) -> Graph:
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
