"""Unpacking a model file. The bindings trust every offset and index, so this is where they are checked."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.tflite.schema import circle
from nnc.ir import Array

OMITTED = -1  # The tensor index of an optional operand that is left out.

_SCHEMA_VERSION = 3
# What the bindings raise when an offset leads outside the file or to something of another type.
_BAD_OFFSET = (struct.error, AssertionError, IndexError, OverflowError, TypeError, ValueError)


def items(vector: Any) -> list[Any]:
    """A flatbuffer vector, which may be absent, as a list of Python values."""
    return [] if vector is None else vector.tolist() if isinstance(vector, np.ndarray) else list(vector)


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


class ModelFile:
    """The tables of a file's main subgraph. Every index in them is valid, and arrays are views of the file's bytes."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._bytes = path.read_bytes()
        model = self._unpack()
        if not model.subgraphs:
            raise self._damaged("it has no graph")
        main = model.subgraphs[0]
        self.tensors = items(main.tensors)
        self.operators = items(main.operators)
        self.inputs: list[int] = items(main.inputs)
        self.outputs: list[int] = items(main.outputs)
        self.operator_codes = items(model.operatorCodes)
        self.other_signatures = [text(s.signatureKey) for s in items(model.signatureDefs) if s.subgraphIndex != 0]
        self._buffers = [self._contents(b.data, b.offset, b.size) for b in items(model.buffers)]
        self._check_indices()

    def data(self, tensor: Any) -> Array:
        """The tensor's bytes: none, unless it is a constant. Buffer 0 is the schema's name for no data."""
        return self._buffers[tensor.buffer] if tensor.buffer else np.empty(0, np.uint8)

    def custom_options(self, operator: Any) -> bytes:
        offset, size = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
        return self._contents(operator.customOptions, offset, size).tobytes()

    def _unpack(self) -> Any:
        try:
            root = circle.Model.Model.GetRootAs(self._bytes)
            if (version := root.Version()) != _SCHEMA_VERSION:
                raise Unsupported(
                    f"{self.name} has schema version {version}, and nnc reads version {_SCHEMA_VERSION}",
                    "convert the model again; if that is the wrong version, the file is damaged",
                )
            return circle.Model.ModelT.InitFromObj(root)
        except _BAD_OFFSET:
            raise self._damaged("it is cut short, or an offset in it is wrong") from None

    def _contents(self, inline: Array | None, offset: int, size: int) -> Array:
        """Large models keep their data after the flatbuffer. The offsets 0 and 1 both mean that this is not so."""
        if offset <= 1:
            return np.empty(0, np.uint8) if inline is None else inline
        if offset + size > len(self._bytes):
            raise self._damaged(f"it has {len(self._bytes)} bytes, but its data reaches to byte {offset + size}")
        return np.frombuffer(self._bytes, np.uint8, size, offset)

    def _check_indices(self) -> None:
        results = [index for op in self.operators for index in items(op.outputs) if index != OMITTED]
        operands = [index for op in self.operators for index in items(op.inputs) if index != OMITTED]
        for what, indices, table in (
            ("tensor", [*self.inputs, *self.outputs, *operands, *results], self.tensors),
            ("buffer", [tensor.buffer for tensor in self.tensors if tensor.buffer], self._buffers),
            ("operator code", [op.opcodeIndex for op in self.operators], self.operator_codes),
        ):
            for index in indices:
                if not 0 <= index < len(table):
                    raise self._damaged(f"it refers to {what} {index}, but has only {len(table)}")
        if len({*self.inputs, *results}) < len(self.inputs) + len(results):
            raise self._damaged("it defines a tensor twice")

    def _damaged(self, problem: str) -> InvalidModel:
        return InvalidModel(f"{self.name} is not a valid TFLite model: {problem}", "download or convert it again")
