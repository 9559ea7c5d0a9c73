"""Operators that own graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nnc.ir.builder import Op
from nnc.ir.graph import Graph
from nnc.ir.node import Node, Value


@dataclass(frozen=True)
class Nested(Op):
    """A body reads nothing but its own inputs and constants, keeps no state, and is never changed."""

    bodies: tuple[Graph, ...] = field(repr=False)

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return any(node.op.may_fail(node.inputs) for body in self.bodies for node in body.nodes)


def bodies_of(node: Node) -> tuple[Graph, ...]:
    return node.op.bodies if isinstance(node.op, Nested) else ()


def all_nodes(graph: Graph) -> Iterator[Node]:
    """The graph's nodes, each followed by those of its bodies."""
    for node in graph.nodes:
        yield node
        for body in bodies_of(node):
            yield from all_nodes(body)
