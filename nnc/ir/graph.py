"""A graph: the nodes that its outputs depend on, and no others; the graphs inside them; and its meaning on numpy."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnc.errors import Error
from nnc.ir.builder import Count, DivisionByZero, Op, Output
from nnc.ir.dims import Size, least
from nnc.ir.node import Node, Value, topological_order
from nnc.ir.sizing import Sizes, at_sizes, read_sizes, sizes_in
from nnc.ir.types import INT32, Array, Shape, TensorType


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
    ties: Mapping[str, str] = field(default_factory=dict)  # The inputs that became state, with their outputs.
    last_position: tuple[str, ...] = ()  # The outputs that were cut down to theirs.
    widened: tuple[str, ...] = ()  # Tied state that is float16 in the file, and float32 here.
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

    `counts` has the integer behind each size that the data decides, each after those that it depends on. What is
    computed for them comes first in `nodes`, so a size is known before anything has it. A body has none of its own.
    """

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Mapping[str, Value] | Iterable[tuple[str, Value]],
        source: Source | None = None,
        state: Sequence[Variable] = (),
        counts: Mapping[Size, Value] | None = None,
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

        counts = counts or {}
        for node in topological_order([*counts.values(), *(value for _, value in named)]):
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
        self.count_nodes = [
            Node(Count(size), (copy_of(number),), (Value(TensorType((), INT32), size.name),), size.name)
            for size, number in counts.items()
        ]
        self._kept = [*(node.output for node in self.count_nodes), *self.roots]
        self._initial = [variable.initial for variable in state]
        self._members: set[Node] = set()
        self._order: list[Node] | None = None
        self._adopt(self._kept)

    @property
    def nodes(self) -> list[Node]:
        """Every node, producers before their users."""
        if self._order is None:
            self._order = topological_order(self._kept)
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
    def counts(self) -> dict[Size, Value]:
        return {node.op.size: node.inputs[0] for node in self.count_nodes if isinstance(node.op, Count)}

    @property
    def sizes(self) -> tuple[Size, ...]:
        """Those that a run takes from the shapes of its inputs and its state."""
        return sizes_in(*(value.shape for value in self.arguments))

    @property
    def mentioned_sizes(self) -> tuple[Size, ...]:
        return sizes_in([x.shape for x in self.arguments], [node.op for node in self.nodes])

    def at(self, sizes: Sizes) -> Graph:
        """The same graph with these sizes as numbers. The state starts as zeros of the shape that they give it."""
        bound: dict[Value, Value] = {}

        def of(value: Value) -> Value:
            if value not in bound:
                bound[value] = Value(at_sizes(value.type, sizes), value.name, value.data, alias=value.alias)
            return bound[value]

        for node in self.nodes:
            inputs, outputs = tuple(map(of, node.inputs)), tuple(map(of, node.outputs))
            Node(at_sizes(node.op, sizes), inputs, outputs, node.name, node.absorbed)
        state = [
            Variable(of(start), of(end), np.resize(initial, tuple(map(least, of(start).shape))))
            for start, end, initial in self.state
        ]
        counts = {size: of(number) for size, number in self.counts.items() if size not in sizes}
        results = [(name, of(value)) for name, value in self.results]
        graph = Graph(list(map(of, self.inputs)), results, self.source, state, counts)
        for output, original in zip(graph.outputs, self.outputs, strict=True):
            output.type = of(original).type  # With its quantization.
        return graph

    @property
    def source_hash(self) -> str:
        """Of the model's files, the user's choices and the variables, which no converter or pass changes. Or empty."""
        if not (source := self.source) or not source.digest:
            return ""
        ports = [str(value.type) for value in (*self.inputs, *self.outputs)]
        variables = [(variable.start.name, str(variable.start.type)) for variable in self.state]
        constants = [source.constants[name].tobytes() for name in sorted(source.constants)]
        sizes = [f"{size}={size.bounds_text}" for size in self.sizes]
        described = source.digest, source.quantized_by_nnc, ports, variables, constants, *sizes, *source.ties.items()
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    def __contains__(self, node: Node) -> bool:
        return node in self._members

    def copy(self) -> Graph:
        copy = Graph(self.inputs, self.results, self.source, self.state, self.counts)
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
    sizes = read_sizes([value.shape for value in graph.arguments], [array.shape for array in arguments])
    for node in graph.nodes:
        shapes = [at_sizes(value.shape, sizes) for value in node.outputs]
        try:
            op = at_sizes(node.op, sizes) if sizes else node.op
            if sizes and all(0 in shape for shape in shapes) and not op.may_fail(node.inputs):  # As in compiled code.
                results = tuple(np.empty(shape, y.dtype) for shape, y in zip(shapes, node.outputs, strict=True))
            else:
                results = op.run([live[value] if value.data is None else value.data for value in node.inputs])
        except Error as error:
            kind = DivisionByZero if isinstance(error, DivisionByZero) else Error
            raise kind(f"layer {node.name!r}: {error.message}", error.hint) from None
        except MemoryError:
            hint = "use smaller inputs, or a machine with more memory"
            raise Error(f"layer {node.name!r}: the interpreter ran out of memory", hint) from None
        if isinstance(op, Count):
            sizes[op.size] = int(results[0])
        for value, shape, array in zip(node.outputs, shapes, results, strict=True):
            assert (array.shape, array.dtype) == (shape, value.dtype), f"{node} broke its own shape rule"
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
