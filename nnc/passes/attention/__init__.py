"""Attention and rotary embeddings: finding them where a framework spelled them out, and spelling them out again."""

from nnc.ir import Graph
from nnc.passes.attention import recognition, rotary, spelling, strides
from nnc.passes.rewrite import apply_rules, rules_of

NAME = "fuse-attention"


def recognize_attention(graph: Graph) -> Graph:
    return apply_rules(graph, rules_of(rotary, recognition))


def spell_out_attention(graph: Graph) -> Graph:
    """For the backends and formats that lack these operators."""
    return apply_rules(graph, [spelling.spell_out_attention, spelling.spell_out_rotary])


def follow_moves(graph: Graph) -> Graph:
    return apply_rules(graph, rules_of(strides))
