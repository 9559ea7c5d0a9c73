"""One blob for all that a library reads and never writes."""

import zlib
from collections.abc import Iterator

import numpy as np

from nnc.ir import Array, aligned
from nnc.weights.halving import halved_segments


class WeightStore:
    def __init__(self) -> None:
        self.size = 0
        self._parts: list[Array] = []  # Of bytes.
        self._offsets: dict[tuple[int, int], list[tuple[Array, int]]] = {}  # Each part's, by its size and CRC.
        self._halved: list[bytes] = []

    def add(self, array: Array) -> int:
        """Its offset, which it shares with every array of the same bytes: the same numbers in the same packing.

        Offsets follow the order of use, so that prefetching past one layer's weights starts on the next one's.
        """
        part = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        alike = self._offsets.setdefault((part.size, zlib.crc32(part.data)), [])
        if (offset := next((at for other, at in alike if np.array_equal(other, part)), None)) is None:
            alike.append((part, offset := self.size))
            self._parts.append(part)
            self.size += aligned(part.size)
        return offset

    def halve(self) -> None:
        """Store it all in less space, for the library to unpack, if that is worth the while."""
        self._halved = halved_segments(self._parts)

    @property
    def stored_size(self) -> int:
        return sum(map(len, self._halved)) if self._halved else self.size

    @property
    def unpacked_size(self) -> int:
        """What each instance allocates for them."""
        return self.size if self._halved else 0

    def chunks(self) -> Iterator[memoryview]:
        """The blob as it is stored, piece by piece, without a copy of the whole."""
        yield from (memoryview(segment) for segment in self._halved)
        for part in () if self._halved else self._parts:
            yield part.data
            yield memoryview(bytes(aligned(part.size) - part.size))
