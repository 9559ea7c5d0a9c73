"""The time of each kernel call, under the names of the layers that it computes."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from nnc.api import Pipeline
from nnc.backends import cpu
from nnc.ir import Arrays, Graph
from nnc.profiling.timing import repeat, time_sessions
from nnc.progress import step
from nnc.samples import safe_inputs
from nnc.sequence import sequence_graph

_PEAK_SECONDS = 0.3


@dataclass(frozen=True)
class Call:
    layers: tuple[str, ...]
    kernel: str
    flops: int
    seconds: float  # The median.


@dataclass(frozen=True)
class Profile:
    target: str
    device: str
    emulated: bool
    threads: int
    runs: int
    peak_gflops: float  # One core's, times the threads.
    calls: tuple[Call, ...]

    @property
    def total(self) -> Call:
        return Call(("total",), "", sum(call.flops for call in self.calls), sum(call.seconds for call in self.calls))

    def rates(self, call: Call) -> dict[str, float]:
        gflops = call.flops / call.seconds / 1e9 if call.seconds else 0.0
        return {"gflops": gflops, "share_of_peak": gflops / self.peak_gflops}


def profile_graph(
    graph: Graph,
    arrays: Arrays,
    pipeline: Pipeline,
    threads: int,
    runs: int | None,
    device: str | None = None,
    affinity: Collection[int] | None = None,
) -> Profile:
    pipeline.require_runnable(device)
    lowered = pipeline.lower(graph)
    with TemporaryDirectory(prefix="nnc-profile-") as folder:
        artifact = pipeline.build(lowered, Path(folder), profiling=True)
        with artifact.session(threads=threads, device=device, affinity=affinity) as session, step("Timing"):
            timings = repeat(lambda: session.profile(arrays), runs)
    calls = tuple(
        Call(call.layers, call.kernel.method, int(call.flops), median(run[k].duration for run in timings))
        for k, call in enumerate(lowered.calls)
    )
    with step("Measuring the processor's peak"):
        peak = threads * peak_gflops(pipeline, device, affinity)
    return Profile(pipeline.target.name, session.device, session.emulated, threads, len(timings), peak, calls)


def peak_gflops(pipeline: Pipeline, device: str | None = None, affinity: Collection[int] | None = None) -> float:
    """What one core reaches on multiply-adds that never leave its registers."""
    graph, tasks, flops = cpu.peak_task(pipeline.target.instruction_set)
    arrays = safe_inputs(graph.inputs, seed=0)
    with TemporaryDirectory(prefix="nnc-peak-") as folder:
        artifact = pipeline.build(sequence_graph(graph, tasks, ()), Path(folder))
        with artifact.session(device=device, affinity=affinity) as session:
            return flops / min(time_sessions([session], arrays, None, _PEAK_SECONDS)[0]) / 1e9


def chrome_trace(profile: Profile) -> dict[str, Any]:
    """In the Trace Event format: a typical run, with the calls' medians end to end."""
    events, start = [], 0.0
    for call in profile.calls:
        times = {"ph": "X", "ts": start * 1e6, "dur": call.seconds * 1e6, "pid": 0, "tid": 0}
        details = {"kernel": call.kernel, "flops": call.flops, **profile.rates(call)}
        events.append({"name": ", ".join(call.layers) or call.kernel, **times, "args": details})
        start += call.seconds
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"emulated": profile.emulated}}
