"""Legalisation: rewrite what no kernel computes in terms of what kernels do compute."""

from nnc.ir import Graph
from nnc.passes.legalize import conv_transpose, empty, fourier, reductions, resampling, rows, windows
from nnc.passes.rewrite import apply_rules


def remove_empty_tensors(graph: Graph) -> Graph:
    """Runs first, so that no other rule has to think of empty tensors."""
    return apply_rules(graph, empty.RULES)


def legalize(graph: Graph) -> Graph:
    families = conv_transpose, windows, reductions, resampling, rows, fourier
    return apply_rules(graph, [rule for family in families for rule in family.RULES])
