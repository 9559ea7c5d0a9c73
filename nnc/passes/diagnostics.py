"""Why a fusion or a fold that nearly applied did not.

The rules are asked about the final graph, so no reason can be out of date.
"""

import numpy as np

from nnc.ir import Graph, Node, Value, bodies_of, constant
from nnc.ops import Formula, Fused
from nnc.passes.attention.recognition import recognize_attention
from nnc.passes.fold_affine import affine_rules
from nnc.passes.fold_padding import fold_pad_into_window
from nnc.passes.fusion import epilogue_cores
from nnc.passes.rewrite import replace_node
from nnc.passes.simplify.normalization import recognize_normalization


def declined_fusions(graph: Graph) -> dict[str, str]:
    """One reason for each layer that has any, by its name. `graph` is the result of the passes."""
    found: dict[str, str] = {}
    for node in graph.nodes:
        for core, reason in epilogue_cores(node).items():
            if reason:
                found.setdefault(node.name, f"not fused into {core.name!r}: {reason}")
        for body in bodies_of(node):
            found |= declined_fusions(body)

    graph, epilogues = _unfused(graph)
    after, before = affine_rules(graph)
    rules = {
        "not computed as one normalisation": recognize_normalization,
        "not computed as one attention": recognize_attention,
        "a scale or shift of the result is not folded into the weights": after,
        "a scale or shift of the input is not folded into the weights": before,
        "the padding of the input is not folded into the window": fold_pad_into_window,
    }
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            if not any(value.producer in epilogues for value in node.inputs):  # There, it costs next to nothing.
                for outcome, rule in rules.items():
                    if reason := rule.explain(node):
                        found.setdefault(node.name, f"{outcome}: {reason}")
    return found


def _unfused(graph: Graph) -> tuple[Graph, set[Node]]:
    """The graph with a node for each step of a formula, as the rules expect, and those of them that are epilogues."""
    graph, epilogues = graph.copy(), set()
    for node in graph.nodes:
        if isinstance(node.op, Formula):
            replace_node(graph, node, _steps(node.op, *node.inputs))
        elif isinstance(node.op, Fused):
            inputs, others = node.op.split(node.inputs)
            epilogues.update(replace_node(graph, node, _steps(node.op.epilogue, node.op.core(*inputs), *others))[1:])
    return graph, epilogues


def _steps(formula: Formula, *operands: Value) -> Value:
    return formula.trace(operands, lambda literal: constant(literal.array), lambda op, values: op(*values))
