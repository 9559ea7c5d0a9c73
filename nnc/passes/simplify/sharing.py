"""Compute what is asked for twice only once."""

from collections.abc import Hashable

from nnc.ir import INT32, Array, Graph, Node, Value
from nnc.ops import BYTES, Cast
from nnc.passes.rewrite import replace_node

_LARGEST_COMPARED_CONSTANT = 1024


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
    return node.op.foldable and not (node.op == Cast(INT32) and node.inputs[0].dtype in BYTES)


def _identity(data: Array) -> Hashable:
    """Big constants are the same only if they view the same memory, which saves reading them."""
    return data.tobytes() if data.size <= _LARGEST_COMPARED_CONSTANT else (data.ctypes.data, data.strides)
