"""One flat graph from a GraphDef: calls are inlined, and branches and loops get flat bodies of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from tensorflow.python.framework import op_def_registry

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.tensorflow.nodes import (
    MOST_OUTPUTS,
    Body,
    Node,
    NodeGraph,
    argument_types,
    canonical,
    in_order,
    tensor_name,
)
from nnc.importers.tensorflow.operators.control import BRANCHING, CALLS, LOOPS
from nnc.importers.tensorflow.operators.refused import has_effect
from nnc.importers.tensorflow.v1_control import gather_frames
from nnc.ir import limits

_DEEPEST_CALL = 64

_registered = cache(op_def_registry.get)


def is_registered(op: str) -> bool:
    return _registered(op) is not None


class FlatGraph(NodeGraph):
    def __init__(self, graph_def: Any, definitions: Iterable[Any] = ()) -> None:
        """`definitions` are the OpDefs that the file brings along."""
        self.nodes: list[Node] = []
        self._unnumbered: set[str] = set()
        self._definitions = {definition.name: definition for definition in definitions}
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._depth = 0
        try:
            self._add_all([self._node(proto, "", canonical, (), {}) for proto in graph_def.node])
        except (LookupError, ValueError) as fault:
            raise InvalidModel(f"the graph lacks an attribute, a function or a tensor: {fault}") from None
        super().__init__(self.nodes)
        self._complete_unknown_operators(self)

    def _node(
        self, proto: Any, prefix: str, tensor: Callable[[str], str], controls: Sequence[str], bound: Mapping[str, Any]
    ) -> Node:
        node = Node(prefix + proto.name, proto.op, [tensor(name) for name in proto.input if name[:1] != "^"], [])
        node.controls = [*controls, *(prefix + name[1:] for name in proto.input if name[:1] == "^")]
        node.definition, node.attributes = self._signature(proto, bound)
        node.outputs = [tensor_name(node.name, k) for k in range(max(len(node.output_types()), 1))]
        limits.spend_steps(len(node.outputs))
        return node

    def _definition(self, op: str) -> Any:
        return _registered(op) or self._definitions.get(op)

    def _signature(self, proto: Any, bound: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        definition = self._functions[proto.op].signature if proto.op in self._functions else self._definition(proto.op)
        declared = definition.attr if definition else ()
        defaults = {a.name: a.default_value for a in declared if a.HasField("default_value")}
        return definition, defaults | {k: bound[v.placeholder] if v.placeholder else v for k, v in proto.attr.items()}

    def _add_all(self, nodes: Sequence[Node]) -> list[str]:
        """Returns the tensors that stand for the nodes' side effects."""
        return [node.outputs[0] for node in gather_frames(nodes) if self._add(node)]

    def _add(self, node: Node) -> bool:
        """Returns whether the node has side effects."""
        if node.op in BRANCHING + LOOPS:
            node = replace(node, bodies=[self._flat(body) for body in node.bodies] or self._called_bodies(node))
        if node.op in CALLS:
            callee = node.attributes["f"].func
            results, effects = self._inline(callee.name, callee.attr, f"{node.name}/", node.inputs, node.controls)
        elif node.op in self._functions:
            results, effects = self._inline(node.op, node.attributes, f"{node.name}/", node.inputs, node.controls)
        elif node.op == "IdentityN":
            results, effects = list(node.inputs), []
        else:
            node.has_effect = has_effect(node.op) or any(x.has_effect for body in node.bodies for x in body.nodes)
            self.nodes.append(node)
            return node.has_effect
        self._add_result_nodes(node.name, results, [*node.controls, *effects])
        return bool(effects)

    def _add_result_nodes(self, name: str, results: Sequence[str], controls: Sequence[str]) -> None:
        """A node for each result, so that using one does not need the others."""
        self.nodes += [Node(name, "Identity", [r], [tensor_name(name, k)], controls) for k, r in enumerate(results)]
        if not results:
            self.nodes.append(Node(name, "NoOp", [], [name], controls))

    def _called_bodies(self, node: Node) -> list[Body]:
        """Each is a graph of one call, whose results wait for its side effects."""
        given, count = node.attributes, len(node.inputs) - (node.op in BRANCHING)
        keys = ("cond", "body") if node.op in LOOPS else ("then_branch", "else_branch")
        bodies = []
        for callee in given["branches"].list.func if "branches" in given else [given[key].func for key in keys]:
            name, signature = f"{node.name}/{callee.name}", self._functions[callee.name].signature
            inputs = [f"{name}/input:{k}" for k in range(count)]
            outputs = [tensor_name(name, k) for k in range(max(len(signature.output_arg), 1))]
            call = Node(name, callee.name, inputs, outputs, attributes=callee.attr)
            bodies.append(self._flat(Body([call], inputs, outputs)))
        return bodies

    def _flat(self, body: Body) -> Body:
        outer, self.nodes = self.nodes, []
        self._add_all(body.nodes)
        inner, self.nodes = self.nodes, outer
        return replace(body, nodes=inner)

    def _inline(
        self, name: str, bound: Mapping[str, Any], prefix: str, operands: Sequence[str], controls: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Adds a function's body. Returns its results and its side effects."""
        if self._depth == _DEEPEST_CALL:
            raise Unsupported(f"the function {name!r} is recursive")
        function = self._functions[name]
        arguments = dict(zip((argument.name for argument in function.signature.input_arg), operands, strict=True))
        protos = {proto.name: proto for proto in function.node_def}

        def tensor(reference: str) -> str:
            """In a function, a result is written "node:output argument:index"."""
            if reference in arguments:
                return arguments[reference]
            node, wanted, index = reference.split(":")
            definition, attributes = self._signature(protos[node], bound)
            offset = 0
            if definition is None:
                self._unnumbered.add(prefix + node)
            for argument in definition.output_arg if definition else ():
                if argument.name == wanted:
                    break
                offset += len(argument_types(argument, attributes))
            return tensor_name(prefix + node, offset + int(index))

        self._depth += 1
        effects = self._add_all(
            in_order([self._node(proto, prefix, tensor, controls, bound) for proto in protos.values()])
        )
        self._depth -= 1
        return [tensor(function.ret[argument.name]) for argument in function.signature.output_arg], effects

    def _complete_unknown_operators(self, graph: NodeGraph) -> None:
        """Only their users tell how many outputs they have."""
        for node in graph.nodes:
            node.is_unnumbered = node.name in self._unnumbered
            for body in node.bodies:
                self._complete_unknown_operators(NodeGraph(body.nodes))
        for tensor in (tensor for node in graph.nodes for tensor in node.inputs if tensor not in graph.producers):
            name, _, index = tensor.rpartition(":")
            if (producer := graph.producers.get(name)) and self._definition(producer.op) is None and index.isdecimal():
                count = min(int(index) + 1, MOST_OUTPUTS)
                producer.outputs += [tensor_name(name, k) for k in range(len(producer.outputs), count)]
                graph.producers |= dict.fromkeys(producer.outputs, producer)
