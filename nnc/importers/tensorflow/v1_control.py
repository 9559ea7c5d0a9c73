"""TensorFlow 1's form of loops and branches.

A loop has an Enter, Merge, Switch, NextIteration and Exit for each value that it carries. A branch has a Switch for
each value that goes in, and a Merge for each that comes out.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.control import as_condition, join_branches
from nnc.importers.tensorflow.nodes import Body, Node, NodeGraph, in_order
from nnc.importers.tensorflow.operators.control import SWITCHES
from nnc.ir import Value
from nnc.ops.bodies import stand_in


def gather_frames(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes, with each outermost frame replaced by a While. Its bodies still hold the frames inside it."""
    entries: dict[bytes, list[Node]] = defaultdict(list)
    for node in (node for node in nodes if _is(node, "Enter")):
        entries[node.attributes["frame_name"].s].append(node)
    if not entries:
        return nodes
    users: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        for tensor in node.needs:
            users[tensor].append(node)
    for frame in sorted((_Frame(enters, users) for enters in entries.values()), key=lambda frame: -len(frame.members)):
        inside = [node for node in nodes if node in frame.members]
        if inside and frame.variables:
            loop = frame.as_while(inside)
            nodes = [
                loop if node is inside[-1] else node
                for node in nodes
                if node is inside[-1] or node not in frame.members
            ]
    return nodes


def _is(node: Node, op: str) -> bool:
    return node.op.removeprefix("Ref") == op


class _Frame:
    def __init__(self, enters: Sequence[Node], users: Mapping[str, Sequence[Node]]) -> None:
        def readers(tensor: str, op: str) -> list[Node]:
            return [node for node in users[tensor] if _is(node, op) and tensor in node.inputs]

        self._enters = enters
        carried = [enter for enter in enters if not enter.attributes["is_constant"].b]
        self.variables = [(enter, merge) for enter in carried for merge in readers(enter.name, "Merge")]
        conditions = {node.name for nodes in users.values() for node in nodes if node.op == "LoopCond"}
        self._switches = {
            switch: merge
            for _, merge in self.variables
            for switch in readers(merge.name, "Switch")
            if switch.inputs[1] in conditions
        }
        self._exits = {merge: readers(switch.name, "Exit") for switch, merge in self._switches.items()}
        self.members = {node for exits in self._exits.values() for node in exits}
        pending = list(enters)
        while pending:
            if (node := pending.pop()) not in self.members:
                self.members.add(node)
                pending += (user for tensor in node.outputs for user in users[tensor])

    def as_while(self, inside: Sequence[Node]) -> Node:
        """What the frame reads from outside, it carries unchanged."""
        name = self.variables[0][0].name.rpartition("/")[0] or self.variables[0][0].name
        if not self._switches or any(len(exits) > 1 for exits in self._exits.values()):
            raise InvalidModel(f"the loop {name!r} has no condition, or several exits for one value")
        merges = [merge for _, merge in self.variables]
        nexts = [next(tensor for tensor in merge.inputs if tensor != enter.name) for enter, merge in self.variables]
        edge = {*merges, *(enter for enter, _ in self.variables), *(x for xs in self._exits.values() for x in xs)}
        handing_on = {*nexts, *(node.name for node in self._enters), next(iter(self._switches)).inputs[1]}
        nodes = []
        for node in (node for node in inside if node not in edge):
            if node in self._switches:
                nodes.append(Node(node.name, "Identity", node.inputs[:1], node.outputs[1:]))
            elif node.name in handing_on:
                nodes.append(Node(node.name, "Identity", node.inputs, node.outputs, node.controls))
            else:
                nodes.append(node)
        defined = {tensor for node in inside for tensor in node.outputs}
        captured = list(dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor not in defined))
        inputs = [*(merge.name for merge in merges), *captured]
        ends = [self._exits[merge][0].name if self._exits.get(merge) else f"{merge.name}/last" for merge in merges]
        outputs = [*ends, *(f"{merges[0].name}/kept:{k}" for k in range(len(captured)))]
        condition = next(iter(self._switches)).inputs[1]
        return Node(
            name,
            "While",
            [*(enter.inputs[0] for enter, _ in self.variables), *captured],
            outputs,
            [tensor for enter in self._enters for tensor in enter.controls],
            bodies=[Body(in_order(nodes, [condition]), inputs, [condition]), Body(nodes, inputs, [*nexts, *captured])],
        )


class Switches:
    """Where the data decides, both sides are translated on placeholders, and each Merge makes a branch of them."""

    def __init__(self, graph: NodeGraph) -> None:
        self._graph = graph
        self._conditions: dict[str, Value] = {}
        self._operands: dict[str, dict[Value, Value]] = defaultdict(dict)
        self._choices: dict[Node, tuple[Node, int] | None] = {}

    def switch(self, node: Node, x: Value, condition: Value) -> list[Value | None]:
        condition = as_condition(condition)
        if condition.data is not None:
            return [None, x] if condition.data else [x, None]
        self._conditions[self._predicate(node)] = condition
        if x.data is not None or not x.size:
            return [x, x]
        inner = stand_in(x)
        self._operands[self._predicate(node)][inner] = x
        return [inner, inner]

    def merge(self, node: Node, *taken: Value) -> Value:
        if len(taken) == 1:
            return taken[0]
        choices = [choice for tensor in node.inputs if (choice := self._choice(tensor))]
        predicates, sides = {self._predicate(switch) for switch, _ in choices}, [side for _, side in choices]
        if len(taken) > 2 or len(predicates) > 1 or sorted(sides) != [0, 1]:
            raise Unsupported("its inputs are not the two sides of one condition")
        (predicate,) = predicates
        return join_branches(
            self._conditions[predicate], self._operands[predicate], [taken[sides[0] ^ 1]], [taken[sides[0]]]
        )[0]

    def _predicate(self, switch: Node) -> str:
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
