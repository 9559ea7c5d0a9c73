"""The arena planner: from lifetimes to offsets."""

from collections.abc import Callable, Iterator, Mapping
from collections.abc import Sequence as List

from nnc.sequence.model import Action, Arena, CallFunction, CreateTemp, DestroyTemp, Tensor, aligned

# The temporaries that may be in use at the same time as a given one, and so must not share memory with it.
Conflicts = Mapping[Tensor, List[Tensor]]

_MOST_RETRIES = 24


def plan_arena(actions: List[Action], space: str = "host") -> Arena:
    actions = [each for each in actions if isinstance(each, CallFunction) or each.tensor.space == space]
    conflicts, crowd = _one_after_another(actions)
    peak = max(crowd.values(), default=0)
    offsets = min(_attempts(conflicts, crowd, peak), key=_extent)
    calls = [action for action in actions if isinstance(action, CallFunction)]
    scratches = [_size(call.scratch) for call in calls if call.scratch and call.kernel.claims]
    scratches += [block.arena.worker_scratch for call in calls for block in call.blocks]
    return Arena(offsets, _extent(offsets), max(scratches, default=0), peak)


def _one_after_another(actions: List[Action]) -> tuple[Conflicts, dict[Tensor, int]]:
    """Conflicts, and the most bytes alive during each temporary's life, when each action ends before the next starts.

    Only this function knows about that order; the placement below works for any conflicts. It holds in each
    space: the device takes its commands in order, and a `Wait` keeps the host's side of a transfer alive to its end.
    """
    conflicts: dict[Tensor, list[Tensor]] = {}
    crowd: dict[Tensor, int] = {}
    live: dict[Tensor, int] = {}
    for action in actions:
        if isinstance(action, CreateTemp):
            conflicts[action.tensor] = list(live)
            live[action.tensor] = _size(action.tensor)
            total = sum(live.values())
            for other in conflicts[action.tensor]:
                conflicts[other].append(action.tensor)
            crowd.update({tensor: max(crowd.get(tensor, 0), total) for tensor in live})
        elif isinstance(action, DestroyTemp):
            del live[action.tensor]
    return conflicts, crowd


def _attempts(conflicts: Conflicts, crowd: Mapping[Tensor, int], peak: int) -> Iterator[dict[Tensor, int]]:
    """First fit in several orders. After each, whatever stuck out above the peak gets an earlier turn."""
    keys: list[Callable[[Tensor], tuple[int, ...]]] = [
        lambda tensor: (-_size(tensor),),
        lambda tensor: (-crowd[tensor], -_size(tensor)),
        lambda tensor: (-len(conflicts[tensor]) * _size(tensor),),
    ]
    for key in keys:
        order = sorted(conflicts, key=key)
        for _ in range(_MOST_RETRIES):
            yield (offsets := _first_fit(order, conflicts))
            if _extent(offsets) <= peak * 1.01:
                return
            highest = max(order, key=lambda tensor: offsets[tensor] + _size(tensor))
            order.remove(highest)
            order.insert(0, highest)


def _first_fit(order: List[Tensor], conflicts: Conflicts) -> dict[Tensor, int]:
    spans: dict[Tensor, tuple[int, int]] = {}
    for tensor in order:
        offset, size = 0, _size(tensor)
        for start, end in sorted(spans[other] for other in conflicts[tensor] if other in spans):
            if offset + size <= start:
                break
            offset = max(offset, end)
        spans[tensor] = offset, offset + size
    return {tensor: start for tensor, (start, _) in spans.items()}


def _size(tensor: Tensor) -> int:
    return aligned(tensor.type.nbytes)


def _extent(offsets: Mapping[Tensor, int]) -> int:
    return max((offset + _size(tensor) for tensor, offset in offsets.items()), default=0)
