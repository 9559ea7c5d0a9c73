"""Repeating a measurement."""

from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

_WARM_UP_SECONDS = 0.1
_FEWEST_RUNS = 5
_MOST_RUNS = 100_000


def repeat(measure: Callable[[], T], runs: int | None, seconds: float = 2) -> list[T]:
    """The results of `runs` calls, or of as many as fit in `seconds`, once caches and clocks have warmed up."""
    start = perf_counter()
    while perf_counter() - start < _WARM_UP_SECONDS:
        measure()
    start = perf_counter()
    results = [measure() for _ in range(runs or _FEWEST_RUNS)]
    while runs is None and len(results) < _MOST_RUNS and perf_counter() - start < seconds:
        results.append(measure())
    return results


def time_runs(action: Callable[[], object], runs: int | None, seconds: float = 2) -> list[float]:
    def timed() -> float:
        start = perf_counter()
        action()
        return perf_counter() - start

    return repeat(timed, runs, seconds)
