"""Simplification: algebra that never makes a graph slower, and keeps a legal graph legal."""

from nnc.ir import Graph
from nnc.passes.rewrite import apply_rules
from nnc.passes.simplify import arithmetic, layers, movement
from nnc.passes.simplify.division import multiply_by_reciprocals
from nnc.passes.simplify.normalization import recognize_normalization
from nnc.passes.simplify.sharing import share_common_subexpressions

_RULES = [*arithmetic.RULES, *movement.RULES, *layers.RULES, recognize_normalization]


def simplify(graph: Graph, is_body: bool = False) -> Graph:
    graph = multiply_by_reciprocals(share_common_subexpressions(graph), is_body)
    return share_common_subexpressions(apply_rules(graph, _RULES))
