"""Graphs as subgraphs of a Circle file: naming tensors, giving them their quantization, and keeping state."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from nnc.errors import Unsupported, shell_word
from nnc.importers.tflite.file import OMITTED
from nnc.importers.tflite.schema import circle
from nnc.importers.tflite.tensors import type_code
from nnc.ir import Graph, Node, Quantization, Value, Variable, constant, is_sized
from nnc.ops.pixels import pixel_format
from nnc.package.circle.builtin import SOURCE_INSTEAD, Builtin, int32s
from nnc.package.circle.file import CircleFile, table
from nnc.package.circle.resizing import ExtentRange, fixed_ranges, input_ranges
from nnc.package.circle.selection import optimise, select_builtins, spell_out
from nnc.package.circle.tensors import with_free_batch

_log = logging.getLogger(__name__)

# These move or pick stored integers, so operands and results of the first operand's type share one quantization.
_KEEP_QUANTIZATION = frozenset(
    {"BROADCAST_TO", "CONCATENATION", "GATHER", "MAX_POOL_2D", "PADV2", "REDUCE_MAX", "REDUCE_MIN", "RESHAPE", "SLICE"}
    | {"STRIDED_SLICE", "TRANSPOSE"}
)


class _Tensor(NamedTuple):
    number: int
    quantization: Quantization | None


class Circle(NamedTuple):
    content: bytes
    ranges: list[list[ExtentRange]]  # For each axis of each input.


# The custom code of a graph that stands for a whole model. Messages show it.
_ONLY_COMPILED = "OnlyInCompiledArtifacts"


def write_circle(graph: Graph, *, is_compiled_too: bool = False) -> Circle:
    """If the model is compiled too, and Circle cannot express it, one custom operator stands for all of it."""
    if any(map(pixel_format, graph.inputs)):
        hint = "package the model without --preprocess, and give that option when you compile the package"
        raise Unsupported("Circle cannot describe compiled-in preprocessing", hint)
    _require_fixed_ports(graph)
    try:
        return _write_graph(graph)
    except Unsupported as obstacle:
        if not is_compiled_too:
            raise
        _log.warning("%s; the package will run only through its compiled artifacts", obstacle.message)
    main = _Subgraph(file := CircleFile())
    main.write_interface(graph)
    main.write_signature(graph)
    return Circle(file.to_bytes(), fixed_ranges(graph))


def _require_fixed_ports(graph: Graph) -> None:
    """The device runtime plans its memory for one shape at a time, and calls an artifact only at the packaged one."""
    library = "or make a library with `nnc compile`"
    if graph.sizes:
        flags = " ".join(f"--size {shell_word(size.name)}={size.most}" for size in graph.sizes)
        hint = f"package it with {flags}, which also records the other shapes that it can run at; {library}"
        if any(is_sized(variable.start.shape) for variable in graph.state):
            hint = f"give each size one number and leave out --state, {library}"
        raise Unsupported(f"a package is made at one shape, but {', '.join(map(str, graph.sizes))} can vary", hint)
    for output in graph.outputs:
        if is_sized(output.shape):
            hint = f"cut the model before it with --outputs, {library}"
            raise Unsupported(f"a package's outputs have fixed shapes, but the data sizes {output.name!r}", hint)


def _write_graph(graph: Graph) -> Circle:
    if graph.counts:
        reason = f"nnc cannot write {next(iter(graph.counts)).name!r} as Circle, because the data decides its length"
        raise Unsupported(reason, SOURCE_INSTEAD)
    spelled = spell_out(optimise(graph.before_integers or graph))

    def written(has_free_batch: bool) -> bytes:
        main = _Subgraph(file := CircleFile(), has_free_batch)
        main.write(select_builtins(spelled, has_free_batch), [*graph.inputs, *graph.outputs])
        main.write_signature(graph)
        return file.to_bytes()

    ranges = input_ranges(graph, content := written(has_free_batch=True))
    return Circle(written(has_free_batch=False) if ranges == fixed_ranges(graph) else content, ranges)


class _Subgraph:
    def __init__(self, file: CircleFile, has_free_batch: bool = False) -> None:
        self._file, self.number = file, len(file.subgraphs)
        self._has_free_batch = has_free_batch
        self._table = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[], name=f"graph{self.number}")
        self._tensors: dict[Value, _Tensor] = {}
        self._copies: dict[tuple[Value, Quantization | None], int] = {}
        self._names: set[str] = set()
        file.subgraphs.append(self._table)

    def write(self, graph: Graph, ports: Sequence[Value] = ()) -> None:
        """`ports` name the inputs and then the outputs, and state their quantization. A body has none."""
        self._names = {port.name for port in (*ports, *(variable.start for variable in graph.state))}
        for k, value in enumerate(graph.inputs):
            self._table.inputs.append(self._define(value, ports[k].quantization if ports else None))
        handles = self._read_state(graph.state)
        for node in graph.nodes:
            if isinstance(node.op, Builtin):
                self._add(node, node.op)
        for handle, variable in zip(handles, graph.state, strict=True):
            self._operator("ASSIGN_VARIABLE", [handle, self._operand(variable.end, None)], [])
        outputs = ports[len(graph.inputs) :]
        for k, (_, value) in enumerate(graph.results):
            self._table.outputs.append(self._output(value, outputs[k] if ports else None))
            if ports:
                self._table.tensors[self._table.outputs[-1]].name = outputs[k].name
        for number, port in zip(self._table.inputs, ports, strict=False):
            self._table.tensors[number].name = port.name

    def write_interface(self, graph: Graph) -> None:
        for numbers, ports in (self._table.inputs, graph.inputs), (self._table.outputs, graph.outputs):
            for port in ports:
                numbers.append(self._new(Value(port.type), port.quantization, port.name))
                self._table.tensors[-1].name = port.name
        self._operator("CUSTOM", self._table.inputs, self._table.outputs, customCode=_ONLY_COMPILED, customOptions=b"")

    def write_signature(self, graph: Graph) -> None:
        """Inputs that have two names keep both: one in a signature, and one for the tensor."""
        if not any(x.alias for x in graph.inputs):
            return
        inputs, outputs = (
            [table("TensorMap", name=port.name, tensorIndex=k) for k, port in zip(numbers, ports, strict=True)]
            for numbers, ports in ((self._table.inputs, graph.inputs), (self._table.outputs, graph.outputs))
        )
        self._file.signatures = [table("SignatureDef", signatureKey="serving_default", inputs=inputs, outputs=outputs)]
        for number, x in zip(self._table.inputs, graph.inputs, strict=True):
            self._table.tensors[number].name = x.alias or x.name

    def _output(self, value: Value, port: Value | None) -> int:
        """Each output is computed into a tensor of its own, unless it has the name of another port."""
        quantization = port.quantization if port else None
        number = self._operand(value, quantization)
        is_taken = number in (*self._table.inputs, *self._table.outputs)
        if port and is_taken and port.name in (value.name if value.producer is None else "", self._name_of(number)):
            return number
        return self._copy(value, number, quantization) if is_taken or value.data is not None else number

    def _name_of(self, number: int) -> str:
        return str(self._table.tensors[number].name)

    def _add(self, node: Node, op: Builtin) -> None:
        reads, writes = [*op.reads, *[None] * (len(node.inputs) - len(op.reads))], op.writes
        if op.code in _KEEP_QUANTIZATION:
            parts = node.inputs if op.code == "CONCATENATION" else node.inputs[:1]
            writes = next((self._tensors[x].quantization for x in parts if x in self._tensors), None)
            writes = writes if writes and writes.axis is None and node.output.dtype.itemsize == 1 else None
            is_data = [k < len(parts) or (op.code, k) == ("PADV2", 2) for k in range(len(reads))]
            reads = [writes if each else None for each in is_data]
        inputs = list(map(self._operand, node.inputs, reads))
        for position in op.omitted:
            inputs.insert(position, OMITTED)
        options = {name: self._body(x) if isinstance(x, Graph) else x for name, x in op.options}
        self._operator(op.code, inputs, [self._define(y, writes, node.name) for y in node.outputs], **options)

    def _body(self, graph: Graph) -> int:
        body = _Subgraph(self._file)
        body.write(select_builtins(spell_out(graph)))
        return body.number

    def _operand(self, value: Value, quantization: Quantization | None) -> int:
        """A tensor has one quantization, so a reader that takes the integers otherwise gets a copy."""
        if (tensor := self._tensors.get(value)) and tensor.quantization == quantization:
            return tensor.number
        if (key := (value, quantization)) not in self._copies:
            self._copies[key] = (
                self._copy(value, tensor.number, quantization) if tensor else self._new(*key, value.name)
            )
        return self._copies[key]

    def _copy(self, value: Value, number: int, quantization: Quantization | None) -> int:
        copy = self._new(Value(value.type), quantization, value.name)
        shape = (with_free_batch if self._has_free_batch else int32s)(value.shape)
        self._operator("RESHAPE", [number, self._operand(constant(shape), None)], [copy])
        return copy

    def _define(self, value: Value, quantization: Quantization | None, layer: str = "") -> int:
        self._tensors[value] = _Tensor(self._new(value, quantization, value.name or layer), quantization)
        return self._tensors[value].number

    def _new(self, value: Value, quantization: Quantization | None, name: str) -> int:
        made = self._tensor(name, type_code(value.dtype), value.type.largest_shape)
        if value.data is not None:
            made.buffer = self._file.buffer(value.data)
        if quantization:
            scale, zero_point, axis = list(quantization.scale), list(quantization.zero_point), quantization.axis or 0
            made.quantization = table(
                "QuantizationParameters", scale=scale, zeroPoint=zero_point, quantizedDimension=axis
            )
        return len(self._table.tensors) - 1

    def _tensor(self, name: str, type_: int, shape: Sequence[int]) -> Any:
        while not name or name in self._names:
            name = f"{name or 'tensor'}_{len(self._table.tensors)}"
        self._names.add(name)
        self._table.tensors.append(table("Tensor", name=name, type=type_, shape=list(shape), hasRank=True))
        return self._table.tensors[-1]

    def _operator(self, code: str, inputs: list[int], outputs: list[int], **options: object) -> None:
        self._table.operators.append(self._file.operator(code, inputs, outputs, **options))

    def _read_state(self, state: Sequence[Variable]) -> list[int]:
        """Each variable is a resource, which a subgraph that runs once gives its first value. Returns their handles."""
        if not state:
            return []
        once, handles, names = _Subgraph(self._file), [], list[str]()
        self._operator("CALL_ONCE", [], [], initSubgraphIndex=once.number)
        for start, _, initial in state:
            names.append(start.name if start.name and start.name not in names else f"{start.name}#{len(names)}")
            once._operator("ASSIGN_VARIABLE", [once._handle(names[-1]), once._operand(constant(initial), None)], [])
            handles.append(self._handle(names[-1]))
            self._operator("READ_VARIABLE", handles[-1:], [self._define(start, None)])
        return handles

    def _handle(self, variable: str) -> int:
        self._tensor(f"{variable}/handle", circle.TensorType.TensorType.RESOURCE, ())
        self._operator("VAR_HANDLE", [], [len(self._table.tensors) - 1], container="", sharedName=variable)
        return len(self._table.tensors) - 1
