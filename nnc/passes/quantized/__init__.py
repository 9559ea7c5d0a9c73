"""From Quantize(op(Dequantize(...))) to integer arithmetic with one rounding.

This fixes a quantized model's bits, so it runs once, before the interpreter or any other pass sees the graph.
"""

from nnc.ir import Graph, verify_graph
from nnc.passes.control import inside_bodies
from nnc.passes.quantized import filters, moves, results
from nnc.passes.quantized.survey import DRIFT, float_layers, is_quantized, may_drift
from nnc.passes.quantized.weights import fold_dequantized_constants
from nnc.passes.rewrite import apply_rules
from nnc.passes.simplify.sharing import share_common_subexpressions

__all__ = ["DRIFT", "float_layers", "fold_dequantized_constants", "is_quantized", "lower_to_integers", "may_drift"]


def lower_to_integers(graph: Graph) -> Graph:
    if not is_quantized(graph):
        return graph
    original, graph = graph, inside_bodies(graph, lower_to_integers)
    graph = apply_rules(share_common_subexpressions(graph), [*moves.RULES, *filters.RULES])
    graph = apply_rules(graph, [results.quantize_in_integers])
    verify_graph(graph)
    graph.before_integers = original
    return graph
