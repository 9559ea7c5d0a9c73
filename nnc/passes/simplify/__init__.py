"""Simplification: algebra that never makes a graph slower, and keeps a legal graph legal."""

from collections.abc import Hashable

from nnc.ir import INT32, Array, Extents, Graph, Node, Value
from nnc.ops import BYTES, Cast
from nnc.passes.rewrite import apply_rules, replace_node, rules_of
from nnc.passes.simplify import arithmetic, layers, movement, normalization

_RULES = rules_of(arithmetic, movement, layers, normalization)
_LARGEST_COMPARED_CONSTANT = 1024


def simplify(graph: Graph, is_body: bool = False) -> Graph:
    graph = arithmetic.multiply_by_reciprocals(share_common_subexpressions(graph), is_body)
    return share_common_subexpressions(apply_rules(graph, _RULES))


def share_common_subexpressions(graph: Graph) -> Graph:
    graph = graph.copy()
    constants: dict[Hashable, Value] = {}
    nodes: dict[Hashable, Node] = {}
    for node in graph.nodes:
        for value in dict.fromkeys(node.inputs):
            if value.data is not None:
                first = constants.setdefault((value.type, _identity(value.data)), value)
                if first is not value:
                    graph.replace(value, first)
        if _is_worth_sharing(node) and (twin := nodes.setdefault((node.op, node.inputs), node)) is not node:
            replace_node(graph, node, twin.outputs)
    return graph


def _is_worth_sharing(node: Node) -> bool:
    """Each loop widens bytes in its registers for nothing, where a shared cast would store four times as much."""
    is_pure = node.op.foldable or isinstance(node.op, Extents)
    return is_pure and not (node.op == Cast(INT32) and node.inputs[0].dtype in BYTES)


def _identity(data: Array) -> Hashable:
    """Big constants are the same only if they view the same memory, which saves reading them."""
    return data.tobytes() if data.size <= _LARGEST_COMPARED_CONSTANT else (data.ctypes.data, data.strides)
