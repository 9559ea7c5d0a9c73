"""Which bytes of an arena are taken, and when."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator


class Occupancy:
    """Two lives overlap if either starts during the other, so two segment trees over time find what is in the way.

    A tree's node keeps only the union of its buffers' bytes. First fit leaves few gaps, so that is a short list even
    where thousands of buffers are alive at once.
    """

    def __init__(self, moments: int) -> None:
        self._leaves = 1 << moments.bit_length()
        # The edges of disjoint spans of bytes, ascending: start, end, start, end.
        self._starting_in: dict[int, list[int]] = defaultdict(list)
        self._alive_through: dict[int, list[int]] = defaultdict(list)

    def take(self, size: int, life: range) -> int:
        """Returns the lowest offset at which `size` bytes were free for all of `life`."""
        during = [*self._covering(life)]
        at_start = [(self._leaves + life.start) >> up for up in range(self._leaves.bit_length())]
        in_the_way = [*map(self._starting_in.get, during), *map(self._alive_through.get, at_start)]
        offset = 0
        for start, end in sorted(span for e in in_the_way if e for span in zip(e[::2], e[1::2], strict=True)):
            if offset + size <= start:
                break
            offset = max(offset, end)
        for edges in (*(self._starting_in[n] for n in at_start), *(self._alive_through[n] for n in during)):
            _unite(edges, offset, offset + size)
        return offset

    def _covering(self, life: range) -> Iterator[int]:
        """The fewest nodes whose leaves are exactly these moments."""
        low, high = self._leaves + life.start, self._leaves + life.stop
        while low < high:
            if low % 2:
                yield low
            if high % 2:
                yield high - 1
            low, high = (low + 1) // 2, high // 2


def _unite(edges: list[int], start: int, end: int) -> None:
    """An odd position is inside a span or touches it, and then that span's edge serves."""
    low, high = bisect_left(edges, start), bisect_right(edges, end)
    edges[low:high] = [start] * (1 - low % 2) + [end] * (1 - high % 2)
