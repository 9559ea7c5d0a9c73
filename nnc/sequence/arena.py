"""The arena planner: from lifetimes to offsets."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from collections.abc import Sequence as List
from typing import NamedTuple

import numpy as np

from nnc.ir import aligned
from nnc.sequence.model import Action, Arena, CallFunction, CreateTemp, DestroyTemp, Tensor

_MOST_RETRIES = 24


class _LiveRange(NamedTuple):
    moments: range  # The k-th moment is the creation of the k-th temporary.
    neighbours: int  # How many others are alive at some time with it, and so must not share its memory.
    pressure: int  # The most bytes alive at once during it.


def plan_arena(actions: List[Action], space: str = "host") -> Arena:
    actions = [each for each in actions if isinstance(each, CallFunction) or each.tensor.space == space]
    lives = _live_ranges(actions)
    peak = max((life.pressure for life in lives.values()), default=0)
    offsets = min(_attempts(lives, peak), key=_extent)
    calls = [action for action in actions if isinstance(action, CallFunction)]
    scratches = [_size(call.scratch) for call in calls if call.scratch and call.kernel.chunks != 0]
    scratches += [block.arena.worker_scratch for call in calls for block in call.blocks]
    return Arena(offsets, _extent(offsets), max(scratches, default=0), peak)


def _live_ranges(actions: List[Action]) -> dict[Tensor, _LiveRange]:
    """The life of each temporary, when each action ends before the next starts.

    That order holds in each space: the device takes its commands in order, and a `Wait` keeps the host's side of a
    transfer alive to its end.
    """
    births: dict[Tensor, tuple[int, int]] = {}  # The moment, and how many were alive before it.
    deaths: dict[Tensor, int] = {}
    totals, alive = np.zeros(len(actions), np.int64), 0
    for action in actions:
        if isinstance(action, CreateTemp):
            totals[len(births)] = alive = alive + _size(action.tensor)
            births[action.tensor] = len(births), len(births) - len(deaths)
        elif isinstance(action, DestroyTemp):
            alive -= _size(action.tensor)
            deaths[action.tensor] = len(births)
    return {
        tensor: _LiveRange(range(born, dies), earlier + dies - born - 1, int(totals[born:dies].max()))
        for tensor, (born, earlier), dies in zip(births, births.values(), map(deaths.__getitem__, births), strict=True)
    }


def _attempts(lives: Mapping[Tensor, _LiveRange], peak: int) -> Iterator[dict[Tensor, int]]:
    """First fit in several orders. After each, whatever stuck out above the peak gets an earlier turn."""
    keys: list[Callable[[Tensor], tuple[int, ...]]] = [
        lambda tensor: (-_size(tensor),),
        lambda tensor: (-lives[tensor].pressure, -_size(tensor)),
        lambda tensor: (-lives[tensor].neighbours * _size(tensor),),
    ]
    for key in keys:
        order = sorted(lives, key=key)
        for _ in range(_MOST_RETRIES):
            arena = Occupancy(len(lives))
            yield (offsets := {tensor: arena.take(_size(tensor), lives[tensor].moments) for tensor in order})
            if _extent(offsets) <= peak * 1.01:
                return
            highest = max(order, key=lambda tensor: offsets[tensor] + _size(tensor))
            order.remove(highest)
            order.insert(0, highest)


def _size(tensor: Tensor) -> int:
    return aligned(tensor.type.nbytes)


def _extent(offsets: Mapping[Tensor, int]) -> int:
    return max((offset + _size(tensor) for tensor, offset in offsets.items()), default=0)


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
