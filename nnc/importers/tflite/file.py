"""Unpacking a model file. The bindings trust every offset and index, so this is where they are checked."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.importers.source import choose_signature, default_signature
from nnc.importers.tflite import IDENTIFIERS
from nnc.importers.tflite.low_bit import read_blockwise, widen_constants
from nnc.importers.tflite.schema import BUILTINS, circle
from nnc.importers.tflite.versions import NEWEST_VERSION, unpacked, version_of
from nnc.ir import Array, limits

OMITTED = -1  # The tensor index of an optional operand that is left out.
_WRITTEN_BY_ONE = b"CIR0", 0  # Circle counts its own versions. Its first has the layout of TFLite's newest.

# What the bindings raise when an offset leads outside the file or to something of another type.
_BAD_OFFSET = (struct.error, AssertionError, LookupError, OverflowError, TypeError, ValueError)


def items(vector: Any) -> list[Any]:
    """A flatbuffer vector, which may be absent, as a list of Python values."""
    return [] if vector is None else vector.tolist() if isinstance(vector, np.ndarray) else list(vector)


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def builtin_code(code: Any) -> int:
    """Old files have only the one-byte field. In new ones it stops at 127, and Circle's own codes are negative."""
    narrow, wide = int(code.deprecatedBuiltinCode), int(code.builtinCode)
    return min(narrow, wide) if min(narrow, wide) < 0 else max(narrow, wide)


def _port_names(ports: Sequence[int], entries: Any) -> list[str]:
    """A tensor that is several ports takes its names in turn. Tools that edit a model leave entries for no port."""
    names: dict[int, list[str]] = defaultdict(list)
    for name, index in reversed({text(entry.name): entry.tensorIndex for entry in items(entries)}.items()):
        names[index].append(name)
    return [names[index].pop() if names[index] else "" for index in ports]


class ModelFile:
    """The tables of the subgraph that a signature runs. Every index in them is valid.

    Arrays are views of the file's bytes. Where several signatures have no default, it is empty until one is chosen.
    A composite operator's decomposition is written out before it, so that it only passes on that one's results.
    """

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.name = path.name
        self._bytes = path.read_bytes() if content is None else content
        model = self._unpack()
        if not model.subgraphs:
            raise self._damaged("it has no graph")
        self._subgraphs = model.subgraphs
        self._buffers = [self._contents(b.data, b.offset, b.size) for b in items(model.buffers)]
        widen_constants(self._subgraphs, self._buffers)
        try:
            read_blockwise(self._bytes, self._subgraphs, self._buffers)
        except _BAD_OFFSET:
            raise self._damaged("an offset in it is wrong") from None
        self.operator_codes = items(model.operatorCodes)
        self._signatures = {text(table.signatureKey): table for table in items(model.signatureDefs)}
        self.index = 0  # Of the subgraph.
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.inputs: list[int] = []
        self.outputs: list[int] = []
        # The signature's names for the inputs and the outputs, in their order. "" where it has none.
        self.input_names: list[str] = []
        self.output_names: list[str] = []
        if not self._signatures:
            self._open(0)
        elif (name := default_signature(self._signatures)) is not None:
            self._open(self._signatures[name].subgraphIndex, self._signatures[name])

    def with_signature(self, wanted: str | None) -> "ModelFile":
        if not self._signatures:
            if wanted is not None:
                raise Error(f"{self.name} has no signatures to choose from", "leave out --signature")
            return self
        if (name := choose_signature(self.name, self._signatures, wanted)) == default_signature(self._signatures):
            return self
        chosen = copy(self)
        chosen._open(self._signatures[name].subgraphIndex, self._signatures[name])
        return chosen

    def subgraph(self, index: int, callers: Sequence[int]) -> "ModelFile":
        """The same for a subgraph that an operator runs."""
        if index in callers or not 0 <= index < len(self._subgraphs):
            raise self._damaged(f"an operator cannot run subgraph {index}")
        limits.require_depth(len(callers))
        inner = copy(self)
        inner._open(index)
        return inner

    def data(self, tensor: Any) -> Array:
        """The tensor's bytes: none, unless it is a constant. Buffer 0 is the schema's name for no data."""
        return self._buffers[tensor.buffer] if tensor.buffer else np.empty(0, np.uint8)

    def custom_options(self, operator: Any) -> bytes:
        offset, size = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
        return self._contents(operator.customOptions, offset, size).tobytes()

    def _open(self, index: int, signature: Any = None) -> None:
        if index >= len(self._subgraphs):
            raise self._damaged(f"a signature runs subgraph {index}, but it has only {len(self._subgraphs)}")
        graph = self._subgraphs[index]
        self.index, self.tensors, self.operators, self.inputs = index, [], [], items(graph.inputs)
        self.outputs = self._inline(index, self.inputs, callers=())
        self.input_names = _port_names(self.inputs, signature and signature.inputs)
        self.output_names = _port_names(self.outputs, signature and signature.outputs)

    def _unpack(self) -> Any:
        try:
            root = circle.Model.Model.GetRootAs(self._bytes)
            if self._bytes[4:8] not in IDENTIFIERS:
                return unpacked(root, version_of(root))
            version = root.Version()
            if version != NEWEST_VERSION and (self._bytes[4:8], version) != _WRITTEN_BY_ONE:
                raise Unsupported(
                    f"{self.name} has the identifier of schema version {NEWEST_VERSION}, but schema version {version}",
                    "convert the model again; if that is the wrong version, the file is damaged",
                )
            return unpacked(root, NEWEST_VERSION)
        except _BAD_OFFSET:
            raise self._damaged("it is cut short, or an offset in it is wrong") from None

    def _contents(self, inline: Array | None, offset: int, size: int) -> Array:
        """Large models keep their data after the flatbuffer. The offsets 0 and 1 both mean that this is not so."""
        if offset <= 1:
            return np.empty(0, np.uint8) if inline is None else inline
        if offset + size > len(self._bytes):
            raise self._damaged(f"it has {len(self._bytes)} bytes, but its data reaches to byte {offset + size}")
        return np.frombuffer(self._bytes, np.uint8, size, offset)

    def _inline(self, index: int, arguments: list[int], callers: tuple[int, ...]) -> list[int]:
        """Appends a subgraph's tensors and operators, and returns where its outputs now are."""
        if index in callers or not 0 <= index < len(self._subgraphs):
            raise self._damaged(f"an operator cannot decompose into subgraph {index}")
        graph = self._subgraphs[index]
        limits.require_depth(len(callers))
        limits.spend_steps(1 + len(items(graph.tensors)) + len(items(graph.operators)))
        self._check_indices(graph)
        if len(arguments) != len(items(graph.inputs)):
            raise self._damaged(f"subgraph {index} does not take {len(arguments)} input(s)")
        places = {OMITTED: OMITTED} | {k: len(self.tensors) + k for k in range(len(items(graph.tensors)))}
        places.update(zip(items(graph.inputs), arguments, strict=True))
        self.tensors += items(graph.tensors)
        for operator in map(copy, items(graph.operators)):
            operator.inputs = [places[k] for k in items(operator.inputs)]
            operator.outputs = [places[k] for k in items(operator.outputs)]
            operator.intermediates = [places[k] for k in items(operator.intermediates)]
            if builtin_code(self.operator_codes[operator.opcodeIndex]) == BUILTINS.STABLEHLO_COMPOSITE:
                decomposition = getattr(operator.builtinOptions2, "decompositionSubgraphIndex", index)
                operator.inputs = self._inline(decomposition, operator.inputs, (*callers, index))
                operator.builtinOptions2 = None
            self.operators.append(operator)
        return [places[k] for k in items(graph.outputs)]

    def _check_indices(self, graph: Any) -> None:
        tensors, operators, inputs = items(graph.tensors), items(graph.operators), items(graph.inputs)
        results = [index for op in operators for index in items(op.outputs) if index != OMITTED]
        operands = [k for op in operators for k in (*items(op.inputs), *items(op.intermediates)) if k != OMITTED]
        for what, indices, table in (
            ("tensor", [*inputs, *items(graph.outputs), *operands, *results], tensors),
            ("buffer", [tensor.buffer for tensor in tensors if tensor.buffer], self._buffers),
            ("operator code", [op.opcodeIndex for op in operators], self.operator_codes),
        ):
            for index in indices:
                if not 0 <= index < len(table):
                    raise self._damaged(f"it refers to {what} {index}, but has only {len(table)}")
        if len({*inputs, *results}) < len(inputs) + len(results):
            raise self._damaged("it defines a tensor twice")

    def _damaged(self, problem: str) -> InvalidModel:
        return InvalidModel(f"{self.name} is not a valid TFLite model: {problem}", "download or convert it again")
