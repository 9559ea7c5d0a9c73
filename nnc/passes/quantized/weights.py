"""Quantized constants that only float layers read."""

from nnc.ir import Graph, Node, Value, constant
from nnc.ops import Dequantize
from nnc.passes.control import inside_bodies
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify.arithmetic import fold_constants


def fold_dequantized_constants(graph: Graph) -> Graph:
    graph = inside_bodies(graph, fold_dequantized_constants)
    if not any(isinstance(node.op, Dequantize) for node in graph.nodes):
        return graph
    return apply_rules(graph, [dequantize_now, fold_constants])


@rewrite(Dequantize)
def dequantize_now(node: Node) -> Value | None:
    known = [value.data for value in node.inputs if value.data is not None]
    return constant(node.op.run(known)[0]) if len(known) == len(node.inputs) else None
