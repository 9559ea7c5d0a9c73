"""From Quantize(op(Dequantize(...))) to integer arithmetic with one rounding.

This fixes a quantized model's bits, so it runs once, before the interpreter or any other pass sees the graph.
"""

from collections.abc import Iterator

from nnc.ir import Extents, Graph, Nested, Node, Output, Value, all_nodes, constant, verify_graph
from nnc.ops import Cast, Concat, Dequantize, Div, IntegerConv, Iota, Lookup, Pad, Quantize, Requantize
from nnc.passes.control import inside_bodies
from nnc.passes.quantized import filters, moves, results
from nnc.passes.rewrite import apply_rules, rewrite, rules_of
from nnc.passes.simplify import share_common_subexpressions
from nnc.passes.simplify.arithmetic import fold_constants
from nnc.passes.size_tables import is_table

_QUANTIZED = (Quantize, Dequantize, Requantize, Lookup, IntegerConv)
# These round in one defined way, or not at all.
_EXACT = (*_QUANTIZED, *moves.MOVES, Cast, Concat, Extents, Iota, Nested, Pad, Output)
# How far, as a share of its range, a result may move once two engines have rounded a tensor before it differently.
DRIFT = 0.05


def lower_to_integers(graph: Graph) -> Graph:
    if not is_quantized(graph):
        return graph
    original, graph = graph, inside_bodies(graph, lower_to_integers)
    graph = apply_rules(share_common_subexpressions(graph), rules_of(moves, filters))
    graph = apply_rules(graph, [results.quantize_in_integers])
    verify_graph(graph)
    graph.before_integers = original
    return graph


def fold_dequantized_constants(graph: Graph) -> Graph:
    graph = inside_bodies(graph, fold_dequantized_constants)
    if not any(isinstance(node.op, Dequantize) for node in graph.nodes):
        return graph
    return apply_rules(graph, [dequantize_now, fold_constants])


@rewrite(Dequantize)
def dequantize_now(node: Node) -> Value | None:
    known = [value.data for value in node.inputs if value.data is not None]
    return constant(node.op.run(known)[0]) if len(known) == len(node.inputs) else None


def is_quantized(graph: Graph) -> bool:
    """Whether any tensor other than a constant is quantized."""
    return any(isinstance(node.op, _QUANTIZED) and node.inputs[0].data is None for node in all_nodes(graph))


def float_layers(graph: Graph) -> list[str]:
    """The layers that do float arithmetic. Without any, the results are the same bits on every processor."""
    return list(dict.fromkeys(node.name for node in _float_nodes(graph)))


def may_drift(graph: Graph) -> bool:
    """Whether float arithmetic is quantized afterwards, where its last bit can become a whole step."""
    inexact = set(_float_nodes(graph))
    can_loop_back = bool(inexact) and (bool(graph.state) or any(isinstance(node.op, Nested) for node in graph.nodes))
    for node in all_nodes(graph):
        if can_loop_back or any(value.producer in inexact for value in node.inputs):
            if isinstance(node.op, Quantize):
                return True
            inexact.add(node)
    return False


def _float_nodes(graph: Graph) -> Iterator[Node]:
    constants: set[Value] = set()
    for node in all_nodes(graph):
        if node.inputs and all(value.data is not None or value in constants for value in node.inputs):
            constants.update(node.outputs)
        elif any(value.dtype.kind == "f" for value in node.outputs) and not _is_exact(node):
            yield node


def _is_exact(node: Node) -> bool:
    """A quotient that only serves as a multiplier, as in softmax, has nothing to be contracted or reordered with."""
    if node.op == Div and node.inputs[0].data is not None:
        return is_table(node.output) or all(isinstance(user.op, Requantize) for user in node.output.users)
    return isinstance(node.op, _EXACT)
