"""One flat graph from a GraphDef: calls are inlined, and If and Case become guarded branches that merge."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tensorflow.python.framework import op_def_registry

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.tensorflow.operators.control import BRANCHING, CALLS, has_effect

_MOST_OUTPUTS = 2**16
_DEEPEST_CALL = 64

_registered = cache(op_def_registry.get)


@dataclass
class Node:
    """Output k of the node n is the tensor "n:k", and output 0 just "n". A node without any has a dummy."""

    name: str
    op: str
    inputs: Sequence[str]
    outputs: list[str]
    controls: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)  # With the operator's defaults.
    definition: Any = None  # Its OpDef, if it has one.

    def input_types(self) -> list[int]:
        arguments = self.definition.input_arg if self.definition else ()
        return [code for argument in arguments for code in _types(argument, self.attributes)]

    def output_types(self) -> list[int]:
        arguments = self.definition.output_arg if self.definition else ()
        return [code for argument in arguments for code in _types(argument, self.attributes)]


def is_registered(op: str) -> bool:
    return _registered(op) is not None


def tensor_name(node: str, index: int) -> str:
    return f"{node}:{index}" if index else node


def canonical(tensor: str) -> str:
    return tensor.removesuffix(":0")


def _types(argument: Any, attributes: Mapping[str, Any]) -> list[int]:
    """One argument of an operator may stand for several tensors."""
    if argument.type_list_attr:
        return list(attributes[argument.type_list_attr].list.type)
    has_type = argument.type_attr in attributes
    count = attributes[argument.number_attr].i if argument.number_attr else 1
    return [attributes[argument.type_attr].type if has_type else argument.type] * min(count, _MOST_OUTPUTS)


class FlatGraph:
    def __init__(self, graph_def: Any, definitions: Iterable[Any] = ()) -> None:
        """`definitions` are the OpDefs that the file brings along."""
        self.nodes: list[Node] = []
        self.unnumbered: set[str] = set()  # Nodes without a definition, whose outputs a function reads by name.
        self._definitions = {definition.name: definition for definition in definitions}
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._depth = 0
        try:
            self._add_all([self._node(proto, "", canonical, (), {}) for proto in graph_def.node])
        except (LookupError, ValueError) as fault:
            raise InvalidModel(f"the graph lacks an attribute, a function or a tensor: {fault}") from None
        self.producers = {tensor: node for node in self.nodes for tensor in node.outputs}
        if len(self.producers) != sum(len(node.outputs) for node in self.nodes):
            raise InvalidModel("two nodes of the graph have the same name")
        self._add_outputs_of_unknown_operators()

    def origin(self, tensor: str) -> str:
        """The tensor that a chain of Identity nodes hands on."""
        for _ in self.nodes:  # Bounded, as a damaged graph may have a cycle.
            if (node := self.producers.get(tensor)) is None or node.op != "Identity" or not node.inputs:
                break
            tensor = node.inputs[0]
        return tensor

    def _node(
        self, proto: Any, prefix: str, tensor: Callable[[str], str], controls: Sequence[str], bound: Mapping[str, Any]
    ) -> Node:
        node = Node(prefix + proto.name, proto.op, [tensor(name) for name in proto.input if name[:1] != "^"], [])
        node.controls = [*controls, *(prefix + name[1:] for name in proto.input if name[:1] == "^")]
        node.definition, node.attributes = self._signature(proto, bound)
        node.outputs = [tensor_name(node.name, k) for k in range(max(len(node.output_types()), 1))]
        return node

    def _definition(self, op: str) -> Any:
        return _registered(op) or self._definitions.get(op)

    def _signature(self, proto: Any, bound: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        definition = self._functions[proto.op].signature if proto.op in self._functions else self._definition(proto.op)
        declared = definition.attr if definition else ()
        defaults = {a.name: a.default_value for a in declared if a.HasField("default_value")}
        return definition, defaults | {k: bound[v.placeholder] if v.placeholder else v for k, v in proto.attr.items()}

    def _add_all(self, nodes: Iterable[Node]) -> list[str]:
        """Returns the tensors that stand for the nodes' side effects."""
        return [node.name for node in nodes if self._add(node)]

    def _add(self, node: Node) -> bool:
        """Returns whether the node has side effects."""
        if node.op in BRANCHING:
            return self._add_branches(node)
        if node.op in CALLS:
            callee = node.attributes["f"].func
            results, effects = self._inline(callee.name, callee.attr, f"{node.name}/", node.inputs, node.controls)
        elif node.op in self._functions:
            results, effects = self._inline(node.op, node.attributes, f"{node.name}/", node.inputs, node.controls)
        elif node.op == "IdentityN":
            results, effects = list(node.inputs), []
        else:
            self.nodes.append(node)
            return has_effect(node.op)
        self._hand_over(node.name, results, [*node.controls, *effects])
        return bool(effects)

    def _hand_over(self, name: str, results: Sequence[str], controls: Sequence[str]) -> None:
        """A node for each result, so that using one does not need the others."""
        self.nodes += [Node(name, "Identity", [r], [tensor_name(name, k)], controls) for k, r in enumerate(results)]
        if not results:
            self.nodes.append(Node(name, "NoOp", [], [name], controls))

    def _add_branches(self, node: Node) -> bool:
        given = node.attributes
        callees = (
            given["branches"].list.func
            if "branches" in given
            else [given["then_branch"].func, given["else_branch"].func]
        )
        choices = [tensor_name(f"{node.name}/choice", k) for k in range(len(callees))]
        self.nodes.append(Node(node.name, node.op, node.inputs[:1], choices, node.controls))
        names, any_effects = [f"{node.name}/branch_{k}" for k in range(len(callees))], False
        for name, callee, choice in zip(names, callees, choices, strict=True):
            results, effects = self._inline(callee.name, callee.attr, f"{name}/", node.inputs[1:], [choice])
            self._hand_over(name, results, [choice, *effects])
            any_effects |= bool(effects)
        for k, output in enumerate(node.outputs):
            self.nodes.append(Node(node.name, "Merge", [tensor_name(name, k) for name in names], [output]))
        return any_effects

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
                self.unnumbered.add(prefix + node)
            for argument in definition.output_arg if definition else ():
                if argument.name == wanted:
                    break
                offset += len(_types(argument, attributes))
            return tensor_name(prefix + node, offset + int(index))

        self._depth += 1
        effects = self._add_all(self._node(proto, prefix, tensor, controls, bound) for proto in protos.values())
        self._depth -= 1
        return [tensor(function.ret[argument.name]) for argument in function.signature.output_arg], effects

    def _add_outputs_of_unknown_operators(self) -> None:
        """Only their users tell how many they have."""
        for tensor in (tensor for node in self.nodes for tensor in node.inputs if tensor not in self.producers):
            name, _, index = tensor.rpartition(":")
            if (producer := self.producers.get(name)) and self._definition(producer.op) is None and index.isdecimal():
                count = min(int(index) + 1, _MOST_OUTPUTS)
                producer.outputs += [tensor_name(name, k) for k in range(len(producer.outputs), count)]
                self.producers |= dict.fromkeys(producer.outputs, producer)
