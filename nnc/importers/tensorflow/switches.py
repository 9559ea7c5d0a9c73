"""The older form of a branch: a Switch for each value that goes in, and a Merge for each that comes out."""

from collections import defaultdict

from nnc.errors import Unsupported
from nnc.importers.control import join_branches, truth
from nnc.importers.tensorflow.nodes import Node, NodeGraph
from nnc.importers.tensorflow.operators.control import SWITCHES
from nnc.ir import Value
from nnc.ops.bodies import stand_in


class Switches:
    """Where the data decides, both sides are translated on placeholders, and each Merge makes a branch of them."""

    def __init__(self, graph: NodeGraph) -> None:
        self._graph = graph
        self._conditions: dict[str, Value] = {}
        self._operands: dict[str, dict[Value, Value]] = defaultdict(dict)
        self._choices: dict[Node, tuple[Node, int] | None] = {}

    def switch(self, node: Node, x: Value, condition: Value) -> list[Value | None]:
        condition = truth(condition)
        if condition.data is not None:
            return [None, x] if condition.data else [x, None]
        self._conditions[self._decider(node)] = condition
        if x.data is not None or not x.size:
            return [x, x]
        inner = stand_in(x)
        self._operands[self._decider(node)][inner] = x
        return [inner, inner]

    def merge(self, node: Node, *taken: Value) -> Value:
        if len(taken) == 1:
            return taken[0]
        choices = [choice for tensor in node.inputs if (choice := self._choice(tensor))]
        deciders, sides = {self._decider(switch) for switch, _ in choices}, [side for _, side in choices]
        if len(taken) > 2 or len(deciders) > 1 or sorted(sides) != [0, 1]:
            raise Unsupported("its inputs are not the two sides of one condition")
        (decider,) = deciders
        return join_branches(
            self._conditions[decider], self._operands[decider], [taken[sides[0] ^ 1]], [taken[sides[0]]]
        )[0]

    def _decider(self, switch: Node) -> str:
        return self._graph.origin(switch.inputs[1])

    def _choice(self, start: str) -> tuple[Node, int] | None:
        """A Switch of the innermost branch that the tensor lies on, and which of its outputs leads there."""
        pending, seen = [start], {start}
        while pending:
            if node := self._graph.producers.get(tensor := pending.pop()):
                if node.op in SWITCHES:
                    return node, node.outputs.index(tensor)
                if node.op == "Merge" and node not in self._choices:
                    self._choices[node] = self._choice(node.inputs[0])
                finished = self._choices.get(node)  # A branch that has been joined is stepped over.
                pending += (behind := [t for t in (finished[0] if finished else node).needs if t not in seen])
                seen.update(behind)
        return None
