"""Quantized constants that only float layers read."""

from nnc.ir import Graph, Node, Value, constant
from nnc.ops import Dequantize
from nnc.ops.quantizing import known_data
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify.arithmetic import fold_constants


def fold_dequantized_constants(graph: Graph) -> Graph:
    if not any(isinstance(node.op, Dequantize) for node in graph.nodes):
        return graph
    return apply_rules(graph, [dequantize_now, fold_constants])


@rewrite(Dequantize)
def dequantize_now(node: Node) -> Value | None:
    return constant(known_data(node.output)) if all(value.data is not None for value in node.inputs) else None
