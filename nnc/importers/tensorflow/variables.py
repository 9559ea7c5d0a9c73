"""Resource variables that are assigned. Each becomes a chain of ordinary tensors, one for each value that it takes.

A handle stands for its variable's value, so reading is handing on. A node that only reads gets the latest tensor.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from nnc.errors import Unsupported
from nnc.importers.tensorflow.nodes import Body, Node, in_order
from nnc.importers.tensorflow.operators.control import ASSIGNMENTS, BRANCHING, SWITCHES


def thread_variables(
    nodes: Sequence[Node], outputs: Iterable[str], handles: Iterable[str]
) -> tuple[list[Node], dict[str, str]]:
    """The nodes, rewritten where `outputs` need them, and the last value of each variable that they change."""
    needed = in_order(nodes, outputs)
    if not any(node.has_effect for node in needed):
        return list(nodes), {}
    chains = _Chains(handles)
    rewritten = {node: chains.follow(node) for node in needed}
    if unordered := chains.switched.intersection(chains.latest):
        hint = "export the model with TensorFlow 2's control flow"
        raise Unsupported(f"the variable {min(unordered)!r} is both assigned and passed through a Switch", hint)
    return [rewritten.get(node, node) for node in nodes], chains.latest


class _Chains:
    def __init__(self, handles: Iterable[str]) -> None:
        self.latest: dict[str, str] = {}
        self.switched: set[str] = set()
        self._variables = {handle: handle for handle in handles}

    def follow(self, node: Node) -> Node:
        used = {k: self._variables[tensor] for k, tensor in enumerate(node.inputs) if tensor in self._variables}
        if node.op in SWITCHES:
            self.switched.update(used.values())
        if not used or node.op == "Identity":
            self._variables |= dict(zip(node.outputs, used.values(), strict=False))
            return node
        inputs = [self.latest.get(used[k], used[k]) if k in used else tensor for k, tensor in enumerate(node.inputs)]
        if node.op in ASSIGNMENTS and 0 in used:
            self.latest[used[0]], op = node.outputs[0], ASSIGNMENTS[node.op]
            pure = Node(node.name, op, inputs[op == "Identity" :], node.outputs, node.controls)
            has_masks = "begin_mask" in node.attributes
            return replace(pure, attributes=node.attributes, definition=node.definition) if has_masks else pure
        node = replace(node, inputs=inputs)
        return self._follow_bodies(node, used) if node.bodies else node

    def _follow_bodies(self, node: Node, used: Mapping[int, str]) -> Node:
        """A loop carries a variable in its handle's place. A branch gives it as a further result."""
        is_branch = node.op in BRANCHING
        handles = {k - is_branch: variable for k, variable in used.items() if k >= is_branch}
        threaded = [thread_variables(b.nodes, b.outputs, (b.inputs[k] for k in handles)) for b in node.bodies]
        ends = [latest for _, latest in threaded]
        changed = [k for k in handles if any(b.inputs[k] in end for b, end in zip(node.bodies, ends, strict=True))]
        if any([*handles.values()].count(handles[k]) > 1 for k in changed) or (ends[0] and not is_branch):
            raise Unsupported(f"{node.name!r} changes a variable in its condition, or under one of two names")
        bodies: list[Body] = []
        for body, (nodes, latest) in zip(node.bodies, threaded, strict=True):
            last = {k: latest.get(body.inputs[k], body.inputs[k]) for k in changed}
            outputs = [*body.outputs, *last.values()]
            if not is_branch:
                outputs = [last.get(k, tensor) for k, tensor in enumerate(body.outputs)] if bodies else [*body.outputs]
            bodies.append(Body(nodes, body.inputs, outputs))
        if is_branch:
            results = {k: f"{node.name}/variable:{k}" for k in changed}
        else:
            results = {k: node.outputs[k] for k in changed}
            self._variables |= {node.outputs[k]: variable for k, variable in handles.items()}
        self.latest |= {handles[k]: tensor for k, tensor in results.items()}
        return replace(node, outputs=list(dict.fromkeys([*node.outputs, *results.values()])), bodies=bodies)
