"""A model's state as bytes. cpp_runtime/model/state.h reads and writes the same, and describes the format."""

import hashlib
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from nnc.errors import Error
from nnc.ir.dims import Dim, least, most
from nnc.ir.extents import round_up
from nnc.ir.graph import Graph, all_nodes, bodies_of
from nnc.ir.sizing import is_sized
from nnc.ir.types import Array, TensorType

_HEADER = struct.Struct("<8sIIQQ")
_MAGIC = b"NNCSTATE"
_VERSION = 1
_TRAILER_MAGIC = b"NNCFILES"
_ALIGNMENT = 64


class Length(NamedTuple):
    """An axis of a variable that depends on the sizes. Its bounds include what a run may leave."""

    variable: int
    axis: int
    initial: int
    least: int
    most: int


@dataclass(frozen=True)
class StateFormat:
    """The default is that of every model without state."""

    types: tuple[TensorType, ...] = ()
    graph_hash: int = 0
    source_hash: int = 0
    is_import_changed: bool = False
    end_types: tuple[TensorType, ...] = ()

    @staticmethod
    def of(graph: Graph) -> "StateFormat":
        """For a graph as it was imported, so that state moves freely between targets, options and the interpreter."""
        if not graph.state:
            return StateFormat()
        graph_hash = _graph_hash(graph)
        source_hash = int(graph.source_hash[:16], 16) if graph.source_hash else graph_hash
        types = tuple(variable.start.type for variable in graph.state)
        end_types = tuple(variable.end.type for variable in graph.state)
        return StateFormat(types, graph_hash, source_hash, not is_sized(types) and _is_import_changed(graph), end_types)

    @cached_property
    def lengths(self) -> list[Length]:
        return [
            Length(k, axis, least(start), min(least(start), least(end)), max(most(start), most(end)))
            for k, types in enumerate(zip(self.types, self.end_types, strict=True))
            for axis, (start, end) in enumerate(zip(*(type_.shape for type_ in types), strict=True))
            if isinstance(start, Dim)
        ]

    @cached_property
    def units(self) -> list[int]:
        """The bytes of each variable, if all its lengths are 1."""
        return [t.dtype.itemsize * prod(n for n in t.shape if isinstance(n, int)) for t in self.types]

    @cached_property
    def rooms(self) -> list[int]:
        """The most bytes of each variable."""
        return [max(start.nbytes, end.nbytes) for start, end in zip(self.types, self.end_types, strict=True)]

    @property
    def block_size(self) -> int:
        return sum(map(_padded, self.rooms))

    @property
    def saved_size(self) -> int:
        """At most."""
        return _HEADER.size + self._lengths_size + self.block_size + len(self._trailer)

    @property
    def _lengths_size(self) -> int:
        return _padded(4 * len(self.lengths))

    @property
    def _trailer(self) -> bytes:
        return _TRAILER_MAGIC + self.source_hash.to_bytes(8, "little") if self.block_size else b""

    def block(self, arrays: Sequence[Array]) -> bytes:
        """As it is saved."""
        lengths = np.array([arrays[length.variable].shape[length.axis] for length in self.lengths], "<i4")
        return b"".join(array.tobytes().ljust(_padded(array.nbytes), b"\0") for array in (lengths, *arrays))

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
        may_fit = 0 <= size - self._lengths_size <= self.block_size if self.lengths else size == self.block_size
        if may_fit and not (is_whole and zlib.adler32(block[:size]) == checksum):
            raise Error("the saved state is cut short or damaged")
        has_this_source = trailer == self._trailer if has_trailer else self.is_import_changed
        if not may_fit or not (graph_hash == self.graph_hash or has_this_source):
            raise Error("the state was saved by another model")
        return self._unpack(block[:size])

    def _unpack(self, block: bytes) -> list[Array]:
        shapes, is_valid = [list(type_.largest_shape) for type_ in self.types], True
        for length, number in zip(self.lengths, struct.unpack_from(f"<{len(self.lengths)}i", block), strict=True):
            shapes[length.variable][length.axis] = number
            is_valid &= length.least <= number <= length.most
        sizes = [prod(shape) * type_.dtype.itemsize for shape, type_ in zip(shapes, self.types, strict=True)]
        *offsets, end = accumulate(map(_padded, sizes), initial=self._lengths_size)
        if not is_valid or end != len(block) or any(n > room for n, room in zip(sizes, self.rooms, strict=True)):
            raise Error("the saved state has lengths that this model's state cannot have")
        places = zip(self.types, shapes, offsets, strict=True)
        return [np.frombuffer(block, t.dtype, prod(shape), offset).reshape(shape) for t, shape, offset in places]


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


def _padded(size: int) -> int:
    return round_up(size, _ALIGNMENT)
