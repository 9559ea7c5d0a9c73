"""A model's state as bytes. cpp_runtime/model/state.h reads and writes the same, and describes the format."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from nnc.errors import Error
from nnc.ir.extents import round_up
from nnc.ir.graph import Graph
from nnc.ir.nested import all_nodes
from nnc.ir.types import Array, TensorType

_HEADER = struct.Struct("<8sIIQQ")
_MAGIC = b"NNCSTATE"
_VERSION = 1
_ALIGNMENT = 64


@dataclass(frozen=True)
class StateFormat:
    """The default is that of every model without state."""

    types: tuple[TensorType, ...] = ()
    identity: int = 0

    @staticmethod
    def of(graph: Graph) -> "StateFormat":
        """For a graph as it was imported, so that state moves freely between targets, options and the interpreter."""
        types = tuple(variable.start.type for variable in graph.state)
        if not types:
            return StateFormat()
        digest = hashlib.sha256()
        for node in all_nodes(graph):
            digest.update(" ".join([node.op.kind, *(str(x.type) for x in (*node.inputs, *node.outputs))]).encode())
            for value in node.inputs:
                digest.update(b"" if value.data is None else value.data.tobytes())
        return StateFormat(types, int.from_bytes(digest.digest()[:8], "little"))

    @property
    def offsets(self) -> list[int]:
        """Of each variable in the block that holds them all."""
        return [0, *accumulate(map(_padded_size, self.types))][:-1]

    @property
    def block_size(self) -> int:
        return sum(map(_padded_size, self.types))

    @property
    def saved_size(self) -> int:
        return _HEADER.size + self.block_size

    def block(self, arrays: Sequence[Array]) -> bytes:
        return b"".join(a.tobytes().ljust(_padded_size(t), b"\0") for a, t in zip(arrays, self.types, strict=True))

    def save(self, arrays: Sequence[Array]) -> bytes:
        block = self.block(arrays)
        return _HEADER.pack(_MAGIC, _VERSION, zlib.adler32(block), self.identity, len(block)) + block

    def restore(self, saved: bytes) -> list[Array]:
        if len(saved) < _HEADER.size or not saved.startswith(_MAGIC):
            raise Error("this is not a saved state")
        _, version, checksum, identity, size = _HEADER.unpack_from(saved)
        block = saved[_HEADER.size :]
        if version != _VERSION:
            raise Error(f"the saved state has format version {version}, not {_VERSION}")
        if (identity, size) != (self.identity, self.block_size):
            raise Error("the state was saved by another model")
        if len(block) < size or zlib.adler32(block[:size]) != checksum:
            raise Error("the saved state is cut short or damaged")
        places = zip(self.types, self.offsets, strict=True)
        return [np.frombuffer(block, t.dtype, t.size, offset).reshape(t.shape) for t, offset in places]


def saved_bytes(given: object) -> bytes:
    if not isinstance(given, bytes | bytearray | memoryview):
        raise Error(f"a saved state is bytes, not {type(given).__name__}", "pass what save_state() returned")
    return bytes(given)


def _padded_size(type_: TensorType) -> int:
    return round_up(type_.nbytes, _ALIGNMENT)
