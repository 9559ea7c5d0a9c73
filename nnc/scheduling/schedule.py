"""What the scheduler decides, and what it expects of that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nnc.ir import Node

DEVICES = ("cpu", "opencl")


class Span(NamedTuple):
    """Something that keeps a device busy. Times are in seconds, here and everywhere in memory."""

    name: str
    device: str
    start: float
    duration: float


@dataclass(frozen=True)
class Prediction:
    seconds: float
    cpu_seconds: float  # As the cpu backend would run it, which takes no pins.
    opencl_seconds: float
    spans: tuple[Span, ...]
    opencl_device: str | None  # What the profile was measured with, if it says.
    threads: int | None

    @property
    def totals(self) -> dict[str, float]:
        """By backend."""
        return {"hetero": self.seconds, "cpu": self.cpu_seconds, "opencl": self.opencl_seconds}


@dataclass(frozen=True)
class Schedule:
    order: tuple[Node, ...]  # Producers before their users. Each device takes its nodes in this order.
    on_gpu: frozenset[Node]
    prediction: Prediction | None = None


def trace_events(spans: Iterable[Span], title: str, process: int = 0) -> list[dict[str, Any]]:
    """In Chrome's Trace Event format: a process with a thread for each device."""
    names = [{"name": "process_name", "tid": 0, "args": {"name": title}}]
    names += [{"name": "thread_name", "tid": k, "args": {"name": device}} for k, device in enumerate(DEVICES)]
    timed = [
        {"name": s.name, "ph": "X", "ts": s.start * 1e6, "dur": s.duration * 1e6, "tid": DEVICES.index(s.device)}
        for s in spans
    ]
    return [{"ph": "M", "pid": process, **event} for event in (*names, *timed)]
