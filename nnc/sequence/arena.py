"""The arena planner: from lifetimes to offsets."""

from collections.abc import Callable, Iterator, Mapping
from collections.abc import Sequence as List
from typing import NamedTuple

import numpy as np

from nnc.ir import aligned
from nnc.sequence.model import Action, Arena, CallFunction, CreateTemp, DestroyTemp, Tensor
from nnc.sequence.occupancy import Occupancy

_MOST_RETRIES = 24


class _Life(NamedTuple):
    moments: range  # The k-th moment is the creation of the k-th temporary.
    neighbours: int  # How many others are alive at some time with it, and so must not share its memory.
    crowd: int  # The most bytes alive at once during it.


def plan_arena(actions: List[Action], space: str = "host") -> Arena:
    actions = [each for each in actions if isinstance(each, CallFunction) or each.tensor.space == space]
    lives = _one_after_another(actions)
    peak = max((life.crowd for life in lives.values()), default=0)
    offsets = min(_attempts(lives, peak), key=_extent)
    calls = [action for action in actions if isinstance(action, CallFunction)]
    scratches = [_size(call.scratch) for call in calls if call.scratch and call.kernel.chunks]
    scratches += [block.arena.worker_scratch for call in calls for block in call.blocks]
    return Arena(offsets, _extent(offsets), max(scratches, default=0), peak)


def _one_after_another(actions: List[Action]) -> dict[Tensor, _Life]:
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
        tensor: _Life(range(born, dies), elders + dies - born - 1, int(totals[born:dies].max()))
        for tensor, (born, elders), dies in zip(births, births.values(), map(deaths.__getitem__, births), strict=True)
    }


def _attempts(lives: Mapping[Tensor, _Life], peak: int) -> Iterator[dict[Tensor, int]]:
    """First fit in several orders. After each, whatever stuck out above the peak gets an earlier turn."""
    keys: list[Callable[[Tensor], tuple[int, ...]]] = [
        lambda tensor: (-_size(tensor),),
        lambda tensor: (-lives[tensor].crowd, -_size(tensor)),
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
