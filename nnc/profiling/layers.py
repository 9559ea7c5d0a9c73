"""The time of each kernel call, under the names of the layers that it computes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from nnc.api import Pipeline
from nnc.backends import cpu
from nnc.ir import Arrays, Graph, Sizes, StateFormat, at_sizes, bind_inputs, most
from nnc.ir.sizing import read_sizes
from nnc.option_types import with_options
from nnc.options import SessionOptions
from nnc.profiling.timing import time_calls, time_sessions
from nnc.progress import step
from nnc.run.session import CallTime
from nnc.samples import safe_inputs
from nnc.scheduling import Prediction, Span, trace_events
from nnc.sequence import CallFunction, Sequence, sequence_graph

_PEAK_SECONDS = 0.3


@dataclass(frozen=True)
class Call:
    layers: tuple[str, ...]
    kernel: str
    flops: int
    seconds: float  # The median.
    device: str = "cpu"


@dataclass(frozen=True)
class Profile:
    target: str
    device: str
    emulated: bool
    threads: int
    runs: int
    peak_gflops: float  # One core's, times the threads.
    calls: tuple[Call, ...]
    opencl_device: str | None = None
    spans: tuple[Span, ...] = ()  # Where the GPU has work: the run of median length, call by call.
    prediction: Prediction | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)

    @property
    def total(self) -> Call:
        seconds = _length(self.spans) if self.spans else sum(call.seconds for call in self.calls)
        return Call(("total",), "", sum(call.flops for call in self.calls), seconds)

    def rates(self, call: Call) -> dict[str, float]:
        gflops = call.flops / call.seconds / 1e9 if call.seconds else 0.0
        return {"gflops": gflops, "share_of_peak": gflops / self.peak_gflops}


@with_options
def profile_graph(
    graph: Graph,
    arrays: Arrays,
    pipeline: Pipeline,
    runs: int | None,
    state: bytes | None = None,
    **running: Unpack[SessionOptions],
) -> Profile:
    """It never falls back to the CPU. Given a saved `state`, every run starts from it."""
    pipeline.require_runnable(running["device"])
    lowered = pipeline.lower(graph, fallback=False)
    session, timings = time_calls(pipeline, lowered, arrays, runs, {**running, "cpu_fallback": False}, state)
    kept = StateFormat.of(graph).restore(state) if state else [variable.initial for variable in graph.state]
    given = [*bind_inputs(graph.inputs, arrays), *kept]
    sizes = read_sizes([value.shape for value in graph.arguments], [array.shape for array in given])
    calls = tuple(
        Call(
            call.layers,
            call.kernel.method,
            _flops(call, sizes),
            median(run[k].duration for run in timings),
            call.device,
        )
        for k, call in enumerate(lowered.calls)
    )
    spans = _typical_run(lowered, timings) if session.opencl_device else ()
    with step("Measuring the processor's peak"):
        peak = running["threads"] * peak_gflops(pipeline, running["device"], running["affinity"])
    return Profile(
        pipeline.target.name,
        session.device,
        session.emulated,
        running["threads"],
        len(timings),
        peak,
        calls,
        session.opencl_device,
        spans,
        lowered.prediction,
        {size.name: number for size, number in sizes.items()},
    )


def _flops(call: CallFunction, sizes: Sizes) -> int:
    """The call's own figure is at the largest sizes. Lengths that the data decides stay there."""
    extents = (node.op.flops([x.type for x in node.inputs], node.outputs[0].type) for node in call.nodes)
    largest, now = sum(node.flops for node in call.nodes), sum(most(at_sizes(extent, sizes)) for extent in extents)
    return int(call.flops) * now // largest if largest else int(call.flops)


def _typical_run(lowered: Sequence, timings: list[list[CallTime]]) -> tuple[Span, ...]:
    names = [(", ".join(filter(None, call.layers)) or call.kernel.method, call.device) for call in lowered.calls]
    runs = sorted(timings, key=_length)
    return tuple(Span(*name, *time) for name, time in zip(names, runs[len(runs) // 2], strict=True))


def _length(run: Iterable[Span | CallTime]) -> float:
    return max(call.start + call.duration for call in run)


def peak_gflops(pipeline: Pipeline, device: str | None = None, affinity: Collection[int] | None = None) -> float:
    """What one core reaches on multiply-adds that never leave its registers."""
    graph, tasks, flops = cpu.peak_task(pipeline.target.instruction_set)
    arrays = safe_inputs(graph.inputs, seed=0)
    with TemporaryDirectory(prefix="nnc-peak-") as folder:
        artifact = pipeline.build(sequence_graph(graph, tasks, ()), Path(folder))
        with artifact.session(device=device, affinity=affinity) as session:
            return flops / min(time_sessions([session], arrays, None, _PEAK_SECONDS)[0]) / 1e9


def chrome_trace(profile: Profile) -> dict[str, Any]:
    """In the Trace Event format: a typical run, with the calls' medians end to end.

    Where the GPU has work, it is one real run on both devices, and below it what the scheduler predicted.
    """
    events, start = trace_events(profile.spans, "measured") if profile.spans else [], 0.0
    if profile.prediction:
        events += trace_events(profile.prediction.spans, "predicted", process=1)
    for call in () if profile.spans else profile.calls:
        times = {"ph": "X", "ts": start * 1e6, "dur": call.seconds * 1e6, "pid": 0, "tid": 0}
        details = {"kernel": call.kernel, "flops": call.flops, **profile.rates(call)}
        events.append({"name": ", ".join(call.layers) or call.kernel, **times, "args": details})
        start += call.seconds
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"emulated": profile.emulated}}
