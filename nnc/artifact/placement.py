"""How many threads an instance has, and on which processors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nnc.emit import MAX_THREADS
from nnc.errors import Error

_MASK_BITS = 64


@dataclass(frozen=True)
class Placement:
    threads: int
    mask: int  # As `N_options.affinity`.

    @staticmethod
    def of(threads: int, affinity: Iterable[int] | None) -> "Placement":
        if not _is_within(threads, range(1, MAX_THREADS + 1)):
            raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        if affinity is None:
            return Placement(int(threads), 0)
        processors = list(affinity) if isinstance(affinity, Iterable) else []
        if not processors or not all(_is_within(processor, range(_MASK_BITS)) for processor in processors):
            raise Error(f"affinity must list processors from 0 to {_MASK_BITS - 1}, such as [4, 5], not {affinity!r}")
        return Placement(int(threads), sum(1 << int(processor) for processor in set(processors)))


def _is_within(number: object, allowed: range) -> bool:
    return isinstance(number, int | np.integer) and int(number) in allowed
