"""A graph: the nodes that its outputs depend on, and no others; the graphs inside them; and its meaning on numpy."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nnc.errors import Error
from nnc.ir.builder import DivisionByZero, Op, Output
from nnc.ir.node import Node, Value, topological_order
from nnc.ir.types import Array, Shape


@dataclass(frozen=True)
class Source:
    """The file that a graph came from. `verify` asks its own framework, and what is stored for a model names it."""

    path: Path
    format: str
    weights: Path | None = None
    constants: Mapping[str, Array] = field(default_factory=dict)
    signature: str | None = None  # As the user chose it.
    preprocessing: Graph | None = None  # From the graph's inputs to the file's, where they differ.
    quantized_by_nnc: bool = False  # The graph then no longer computes what the file does.
    digest: str = ""  # Of the bytes of the model's files, when they were read.
    # Imports the file again, with these shapes of inputs.
    read_at: Callable[[Mapping[str, Shape]], Graph] | None = field(default=None, compare=False, repr=False)


class Variable(NamedTuple):
    """A tensor that is kept between runs. A run finds it in the placeholder `start`, and leaves `end` for the next."""

    start: Value
    end: Value
    initial: Array


class Graph:
    """Owns a private copy of the nodes between `inputs` and the named `outputs`.

    There is no node list to edit: a node belongs to the graph for as long as something uses it, so dead code
    disappears the moment that it dies.

    State is a hidden input and a hidden output for each variable: `arguments` and `roots` are the inputs and the
    outputs followed by those.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Mapping[str, Value] | Iterable[tuple[str, Value]],
        source: Source | None = None,
        state: Sequence[Variable] = (),
    ) -> None:
        named = list(outputs.items() if isinstance(outputs, Mapping) else outputs)
        output_count = len(named)
        named += [(variable.start.name, variable.end) for variable in state]
        arguments = [*inputs, *(variable.start for variable in state)]
        copies = {value: Value(value.type, value.name, alias=value.alias) for value in arguments}

        def copy_of(value: Value) -> Value:
            if value not in copies:
                copies[value] = Value(value.type, value.name, value.data)
            return copies[value]

        for node in topological_order(value for _, value in named):
            Node(node.op, tuple(map(copy_of, node.inputs)), tuple(map(copy_of, node.outputs)), node.name, node.absorbed)

        self.source = source
        # What `lower_to_integers` made this graph of. Model formats describe that form; a rewritten copy has none.
        self.before_integers: Graph | None = None
        # What `nnc.quantize` measured of this graph, as the manifest records it. A rewritten copy has none.
        self.quantization_record: Mapping[str, object] | None = None
        self.before_quantization: Graph | None = None  # The float graph that it was measured against.
        self.arguments = [copies[value] for value in arguments]
        self.roots = [Node(Output(), (copy_of(v),), (Value(v.type, name),), name).output for name, v in named]
        self.inputs, self.outputs = self.arguments[: len(inputs)], self.roots[:output_count]
        self._initial = [variable.initial for variable in state]
        self._members: set[Node] = set()
        self._order: list[Node] | None = None
        self._adopt(self.roots)

    @property
    def nodes(self) -> list[Node]:
        """Every node, producers before their users."""
        if self._order is None:
            self._order = topological_order(self.roots)
        return self._order

    @property
    def results(self) -> list[tuple[str, Value]]:
        """Each output's name, with the value that its `Output` node hands over."""
        return [(output.name, output.producer.inputs[0]) for output in self.outputs if output.producer]

    @property
    def state(self) -> list[Variable]:
        ends = [root.producer.inputs[0] for root in self.roots[len(self.outputs) :] if root.producer]
        return list(map(Variable, self.arguments[len(self.inputs) :], ends, self._initial))

    @property
    def source_hash(self) -> str:
        """Of the model's files, the user's choices and the variables, which no converter or pass changes. Or empty."""
        if not (source := self.source) or not source.digest:
            return ""
        ports = [str(value.type) for value in (*self.inputs, *self.outputs)]
        variables = [(variable.start.name, str(variable.start.type)) for variable in self.state]
        constants = [source.constants[name].tobytes() for name in sorted(source.constants)]
        described = source.digest, source.quantized_by_nnc, ports, variables, constants
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def __contains__(self, node: Node) -> bool:
        return node in self._members

    def copy(self) -> Graph:
        copy = Graph(self.inputs, self.results, self.source, self.state)
        for output, original in zip(copy.outputs, self.outputs, strict=True):
            output.type = original.type  # With its quantization.
        return copy

    def replace(self, old: Value, new: Value) -> list[Node]:
        """Make the users of `old` read `new`. Returns the nodes that this brought into the graph."""
        users, old.users = old.users, []
        added = self._adopt([new])
        for user in users:
            user.inputs = tuple(new if value is old else value for value in user.inputs)
        new.users.extend(users)
        self._release(old)
        self._order = None
        return added

    def _adopt(self, values: Sequence[Value]) -> list[Node]:
        added = topological_order(values, known=self.__contains__)
        self._members.update(added)
        for node in added:
            for value in node.inputs:
                value.users.append(node)
        return added

    def _release(self, value: Value) -> None:
        candidates = [value]
        while candidates:
            node = candidates.pop().producer
            if node in self._members and not any(output.users for output in node.outputs):
                self._members.remove(node)
                for operand in node.inputs:
                    operand.users.remove(node)
                candidates.extend(node.inputs)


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


def trace_graph(graph: Graph, arguments: Sequence[Array]) -> Iterator[tuple[Value, Array]]:
    """Every computed tensor, in execution order. Only those that are still needed are kept in memory."""
    live = dict(zip(graph.arguments, arguments, strict=True))
    last_user = {value: node for node in graph.nodes for value in node.inputs}
    for node in graph.nodes:
        try:
            results = node.op.run([live[value] if value.data is None else value.data for value in node.inputs])
        except Error as error:
            kind = DivisionByZero if isinstance(error, DivisionByZero) else Error
            raise kind(f"layer {node.name!r}: {error.message}", error.hint) from None
        except MemoryError:
            hint = "use smaller inputs, or a machine with more memory"
            raise Error(f"layer {node.name!r}: the interpreter ran out of memory", hint) from None
        for value, array in zip(node.outputs, results, strict=True):
            assert (array.shape, array.dtype) == (value.shape, value.dtype), f"{node} broke its own shape rule"
            live[value] = array
            yield value, array
        for value in node.inputs:
            if last_user[value] is node:
                live.pop(value, None)


def evaluate_graph(graph: Graph, arguments: Sequence[Array]) -> list[Array]:
    """The values of the graph's roots."""
    roots = set(graph.roots)
    found = {value: array for value, array in trace_graph(graph, arguments) if value in roots}
    return [found[value] for value in graph.roots]
