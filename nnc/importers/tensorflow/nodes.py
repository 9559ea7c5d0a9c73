"""TensorFlow's nodes, apart from their protos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nnc.errors import InvalidModel

MOST_OUTPUTS = 2**16


@dataclass(eq=False)
class Node:
    """Output k of the node n is the tensor "n:k", and output 0 just "n". A node without any has a dummy."""

    name: str
    op: str
    inputs: Sequence[str]
    outputs: list[str]
    controls: Sequence[str] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)  # With the operator's defaults.
    definition: Any = None  # Its OpDef, if it has one.
    bodies: Sequence["Body"] = ()  # The branches of an If or a Case; the condition and the body of a While.
    has_effect: bool = False  # Whether it may change a variable.
    is_unnumbered: bool = False  # It has no definition, and a function reads its outputs by name.

    @property
    def needs(self) -> list[str]:
        return [*self.inputs, *self.controls]

    def input_types(self) -> list[int]:
        arguments = self.definition.input_arg if self.definition else ()
        return [code for argument in arguments for code in argument_types(argument, self.attributes)]

    def output_types(self) -> list[int]:
        arguments = self.definition.output_arg if self.definition else ()
        return [code for argument in arguments for code in argument_types(argument, self.attributes)]


@dataclass
class Body:
    nodes: list[Node]
    inputs: Sequence[str]
    outputs: Sequence[str]


class NodeGraph:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.producers = {tensor: node for node in nodes for tensor in node.outputs}
        if len(self.producers) != sum(len(node.outputs) for node in nodes):
            raise InvalidModel("two nodes of the graph have the same name")

    def origin(self, tensor: str) -> str:
        """The tensor that a chain of Identity nodes hands on."""
        for _ in self.nodes:  # Bounded, as a damaged graph may have a cycle.
            if (node := self.producers.get(tensor)) is None or node.op != "Identity" or not node.inputs:
                break
            tensor = node.inputs[0]
        return tensor


def in_order(nodes: Sequence[Node], wanted: Iterable[str] | None = None) -> list[Node]:
    """The nodes, or those that the `wanted` tensors need, each after those that it needs and otherwise as they were."""
    producers = {tensor: node for node in nodes for tensor in node.outputs}
    roots = nodes if wanted is None else [producers[tensor] for tensor in wanted if tensor in producers]
    order, seen, stack = [], set(), [(node, False) for node in reversed(roots)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((producers[t], False) for t in reversed(node.needs) if t in producers)]
    return order if wanted is None else in_order([node for node in nodes if node in seen])


def tensor_name(node: str, index: int) -> str:
    return f"{node}:{index}" if index else node


def canonical(tensor: str) -> str:
    return tensor.removesuffix(":0")


def argument_types(argument: Any, attributes: Mapping[str, Any]) -> list[int]:
    """One argument of an operator may stand for several tensors."""
    if argument.type_list_attr:
        return list(attributes[argument.type_list_attr].list.type)
    has_type = argument.type_attr in attributes
    count = attributes[argument.number_attr].i if argument.number_attr else 1
    return [attributes[argument.type_attr].type if has_type else argument.type] * min(count, MOST_OUTPUTS)
