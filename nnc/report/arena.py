"""An arena over time: where each temporary lies, and from which call to which."""

from dataclasses import dataclass
from itertools import accumulate

from nnc.ir import aligned
from nnc.sequence import CallFunction, CreateTemp, Sequence, Tensor
from nnc.sequence.model import Arena

_MOST_TICKS = 8


@dataclass(frozen=True)
class Lifetime:
    tensor: Tensor
    offset: int
    first: int  # The calls that it lives through, numbered from 1.
    last: int
    writer: CallFunction

    @property
    def is_scratch(self) -> bool:
        return self.tensor is self.writer.scratch


@dataclass(frozen=True)
class ArenaChart:
    arena: Arena
    lifetimes: list[Lifetime]
    live_bytes: list[int]  # During each call.

    @staticmethod
    def of(sequence: Sequence, arena: Arena) -> "ArenaChart":
        calls: list[CallFunction] = []
        starts: dict[Tensor, int] = {}
        lifetimes, changes = [], [0]
        for action in sequence.actions:
            if isinstance(action, CallFunction):
                calls.append(action)
                changes.append(0)
            elif (tensor := action.tensor) in arena.offsets:
                size = aligned(tensor.type.nbytes)
                if isinstance(action, CreateTemp):
                    starts[tensor] = len(calls)
                    changes[-1] += size
                else:
                    first = starts[tensor]
                    lifetimes.append(Lifetime(tensor, arena.offsets[tensor], first + 1, len(calls), calls[first]))
                    changes[-1] -= size
        return ArenaChart(arena, lifetimes, list(accumulate(changes[:-1])))

    @property
    def ticks(self) -> range:
        """Round numbers of calls."""
        steps = (digit * 10**power for power in range(9) for digit in (1, 2, 5))
        step = next(step for step in steps if len(self.live_bytes) <= _MOST_TICKS * step)
        return range(step, len(self.live_bytes) + 1, step)
