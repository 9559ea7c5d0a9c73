"""Timing engines side by side, so that a busy or throttled machine slows them all alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

_WARM_UP_SECONDS = 0.01
_BURST_SECONDS = 0.05
_BURST_RUNS = 3
_NAP_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0


class Standing(NamedTuple):
    """A peer's time over nnc's: above 1, nnc is faster."""

    peer: str
    ratio: float
    quartiles: tuple[float, float]


def time_rounds(engines: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """Each engine's seconds per run, in each round. The engines take turns to go first."""
    names = list(engines)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            _pause()
            _burst(engines[name], runs=1, seconds=_WARM_UP_SECONDS)
            seconds[name].append(median(_burst(engines[name], _BURST_RUNS, _BURST_SECONDS)))
    return seconds


def against_fastest(own: Sequence[float], peers: Mapping[str, Sequence[float]]) -> Standing:
    """The median of the ratios within each round, against the peer for which that is lowest."""
    standings = []
    for peer, seconds in peers.items():
        low, middle, high = np.percentile(np.divide(seconds, own), [25, 50, 75]).tolist()
        standings.append(Standing(peer, middle, (low, high)))
    return min(standings, key=lambda standing: standing.ratio)


def _pause() -> None:
    """Waits until the process is idle: after a run, an engine's workers spin for a while."""
    deadline = time.monotonic() + _LONGEST_PAUSE_SECONDS
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(_NAP_SECONDS)
        if time.process_time() - used < _NAP_SECONDS / 10:
            return


def _burst(run: Callable[[], object], runs: int, seconds: float) -> list[float]:
    """The times of at least `runs` runs that last at least `seconds` together."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times
