"""Fuse chains and diamonds of elementwise nodes into formulas, so that their intermediates never reach memory."""

from dataclasses import dataclass

from nnc.ir import Graph, Node
from nnc.ops import Formula, Pointwise, Select
from nnc.passes.formulas import formula_of, is_vectorizable, operands_of
from nnc.passes.matching import sole_producer
from nnc.passes.rewrite import replace_node

# Beyond these, a loop spills its registers.
_MAX_OPERANDS = 8
_MAX_STEPS = 40


@dataclass(eq=False)
class _Group:
    """Producers first. Only the last node's result is read from outside."""

    nodes: list[Node]
    vectorizable: bool

    def admits(self, other: "_Group") -> bool:
        nodes = other.nodes + self.nodes
        return (
            other.vectorizable == self.vectorizable
            and other.nodes[-1].output.shape == self.nodes[-1].output.shape
            and len(operands_of(nodes)) <= _MAX_OPERANDS
            and sum(len(node.op.steps) if isinstance(node.op, Formula) else 1 for node in nodes) <= _MAX_STEPS
        )


def fuse_elementwise(graph: Graph) -> Graph:
    graph = graph.copy()
    groups = _groups(graph)
    for node in graph.nodes:
        if node in groups and node is (nodes := groups[node].nodes)[-1]:
            operands = operands_of(nodes)
            if len(nodes) > 1 or any(value not in operands for value in node.inputs):
                replace_node(graph, node, formula_of(nodes, operands)(*operands))
    return graph


def _groups(graph: Graph) -> dict[Node, _Group]:
    """From the outputs back, a node joins the group that holds all of its users, so nothing is computed twice.

    One that may fail stays alone, with its operands in memory for its check.
    """
    groups: dict[Node, _Group] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, Pointwise) and node not in groups and not node.op.may_fail(node.inputs):
            seed = _seed(node)
            group, *others = {groups.get(user) for user in node.output.users}
            if group and not others and group.admits(seed):
                group.nodes[:0] = seed.nodes
            else:
                group = seed
            groups.update(dict.fromkeys(seed.nodes, group))
    return groups


def _seed(node: Node) -> _Group:
    """A select runs in vector registers only together with its comparison."""
    mask = sole_producer(node.inputs[0], Pointwise) if isinstance(node.op, Select) else None
    if mask and mask.output.shape == node.output.shape and is_vectorizable([mask, node]):
        return _Group([mask, node], vectorizable=True)
    return _Group([node], is_vectorizable([node]))
