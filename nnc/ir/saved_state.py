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
from nnc.ir.graph import Graph, all_nodes, bodies_of
from nnc.ir.types import Array, TensorType

_HEADER = struct.Struct("<8sIIQQ")
_MAGIC = b"NNCSTATE"
_VERSION = 1
_TRAILER_MAGIC = b"NNCFILES"
_ALIGNMENT = 64


@dataclass(frozen=True)
class StateFormat:
    """The default is that of every model without state."""

    types: tuple[TensorType, ...] = ()
    graph_hash: int = 0
    source_hash: int = 0
    is_import_changed: bool = False

    @staticmethod
    def of(graph: Graph) -> "StateFormat":
        """For a graph as it was imported, so that state moves freely between targets, options and the interpreter."""
        if not graph.state:
            return StateFormat()
        graph_hash = _graph_hash(graph)
        source_hash = int(graph.source_hash[:16], 16) if graph.source_hash else graph_hash
        types = tuple(variable.start.type for variable in graph.state)
        return StateFormat(types, graph_hash, source_hash, _is_import_changed(graph))

    @property
    def offsets(self) -> list[int]:
        """Of each variable in the block that holds them all."""
        return [0, *accumulate(map(_padded_size, self.types))][:-1]

    @property
    def block_size(self) -> int:
        return sum(map(_padded_size, self.types))

    @property
    def saved_size(self) -> int:
        return _HEADER.size + self.block_size + len(self._trailer)

    @property
    def _trailer(self) -> bytes:
        return _TRAILER_MAGIC + self.source_hash.to_bytes(8, "little") if self.block_size else b""

    def block(self, arrays: Sequence[Array]) -> bytes:
        return b"".join(a.tobytes().ljust(_padded_size(t), b"\0") for a, t in zip(arrays, self.types, strict=True))

    def save(self, arrays: Sequence[Array]) -> bytes:
        block = self.block(arrays)
        return _HEADER.pack(_MAGIC, _VERSION, zlib.adler32(block), self.graph_hash, len(block)) + block + self._trailer

    def restore(self, saved: bytes) -> list[Array]:
        if len(saved) < _HEADER.size or not saved.startswith(_MAGIC):
            raise Error("this is not a saved state")
        _, version, checksum, graph_hash, size = _HEADER.unpack_from(saved)
        block = saved[_HEADER.size :]
        trailer = block[size : size + len(self._trailer)]
        has_trailer = trailer.startswith(_TRAILER_MAGIC)
        if version != _VERSION:
            raise Error(f"the saved state has format version {version}, not {_VERSION}")
        is_whole = len(block) >= size + has_trailer * len(self._trailer)
        if size == self.block_size and not (is_whole and zlib.adler32(block[:size]) == checksum):
            raise Error("the saved state is cut short or damaged")
        has_this_source = trailer == self._trailer if has_trailer else self.is_import_changed
        if size != self.block_size or not (graph_hash == self.graph_hash or has_this_source):
            raise Error("the state was saved by another model")
        places = zip(self.types, self.offsets, strict=True)
        return [np.frombuffer(block, t.dtype, t.size, offset).reshape(t.shape) for t, offset in places]


def saved_bytes(given: object) -> bytes:
    if not isinstance(given, bytes | bytearray | memoryview):
        raise Error(f"a saved state is bytes, not {type(given).__name__}", "pass what save_state() returned")
    return bytes(given)


def _graph_hash(graph: Graph) -> int:
    digest = hashlib.sha256()
    for node in all_nodes(graph):
        digest.update(" ".join([node.op.kind, *(str(x.type) for x in (*node.inputs, *node.outputs))]).encode())
        for value in node.inputs:
            digest.update(b"" if value.data is None else value.data.tobytes())
    return int.from_bytes(digest.digest()[:8], "little")


def _is_import_changed(graph: Graph) -> bool:
    """Whether the importers that wrote states without a trailer gave another graph, whose hash is not to be had.

    They did for integer LSTMs, Keras files, the tanh form of GELU, and loops with an operator that may fail.
    """
    nodes = list(all_nodes(graph))
    scalars = (x.data.item() for node in nodes for x in node.inputs if x.data is not None and x.size == 1)
    return (
        any(variable.start.dtype in (np.int8, np.int16) for variable in graph.state)
        or (graph.source is not None and graph.source.path.suffix in (".h5", ".hdf5", ".keras"))
        or float(np.float32(0.044715)) in scalars
        or any(bodies_of(node) and node.op.may_fail(node.inputs) for node in nodes)
    )


def _padded_size(type_: TensorType) -> int:
    return round_up(type_.nbytes, _ALIGNMENT)
