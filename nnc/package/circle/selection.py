"""From nnc's operators to Circle's."""

from collections import Counter
from functools import reduce

from nnc.errors import Unsupported
from nnc.ir import Graph, Output
from nnc.package.circle import control, elementwise, quantized, tensors, windows
from nnc.package.circle.builtin import SOURCE_INSTEAD, Builtin
from nnc.passes import attention, fold_layers
from nnc.passes.control import inside_bodies
from nnc.passes.layout import assign_layouts
from nnc.passes.legalize import remove_empty_tensors
from nnc.passes.low_bit import expand_low_bit_weights
from nnc.passes.quantized import is_quantized, moves
from nnc.passes.rewrite import apply_rules, rules_of
from nnc.passes.simplify import arithmetic, movement, share_common_subexpressions

_FAMILIES = windows, elementwise, tensors, control

# A stage must end before the next starts, because its patterns are of operators that the next one replaces.
_SPELLING = [
    rules_of(attention.spelling),
    elementwise.RECOGNISING,
    [arithmetic.fold_constants, *quantized.SPELLING, *(rule for family in _FAMILIES for rule in family.SPELLING)],
]
_WRITING = [
    [elementwise.recognise_clamp, tensors.recognise_softmax],
    [moves.move_constants, *(rule for family in _FAMILIES for rule in family.WRITING)],
    [elementwise.fuse_activation],
    [quantized.fuse_quantization, quantized.write_quantize],
    [quantized.write_bias_in_float],
    [quantized.write_dequantize],
]


def optimise(graph: Graph, is_body: bool = False) -> Graph:
    """What needs no target. A quantized graph only has its data moved less, because its bits are promised."""
    if not is_quantized(graph):
        folded = fold_layers(graph, is_body, disabled=[attention.NAME])
        return inside_bodies(folded, lambda body: optimise(body, is_body=True))
    graph = expand_low_bit_weights(graph)
    graph = apply_rules(share_common_subexpressions(remove_empty_tensors(graph)), [moves.move_constants])
    return apply_rules(assign_layouts(apply_rules(graph, rules_of(movement))), rules_of(movement))


def spell_out(graph: Graph) -> Graph:
    """The same graph in those of nnc's operators that Circle has too."""
    return reduce(apply_rules, _SPELLING, graph)


def select_builtins(graph: Graph, has_free_batch: bool = False) -> Graph:
    """A graph that is spelled out, in Circle's operators. The subgraphs in their options are still in nnc's."""
    instead = {tensors.write_reshape: tensors.write_free_reshape} if has_free_batch else {}
    graph = reduce(apply_rules, ([instead.get(rule, rule) for rule in stage] for stage in _WRITING), graph)
    if left := [node for node in graph.nodes if not isinstance(node.op, Builtin | Output)]:
        first = {node.op.kind: node for node in reversed(left)}
        types = {kind: (*node.inputs, *node.outputs)[0].dtype for kind, node in first.items()}
        lines = (
            f"  {kind} on {types[kind]}, {count} node(s), first {first[kind].name!r}"
            for kind, count in Counter(node.op.kind for node in left).items()
        )
        raise Unsupported(
            "\n".join(["the model uses operators that nnc cannot write as Circle", *lines]), SOURCE_INSTEAD
        )
    return graph
