from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from nnc.cli.input_options import InputOptions
from nnc.cli.options import CodeOptions, Json, LoadOptions, Model, Runs, SessionOptions, option
from nnc.cli.quantizing import QuantizeOptions
from nnc.cli.text import EMULATED, counted, say, say_json, say_table, seconds_text

if TYPE_CHECKING:
    from nnc.profiling import Profile


def profile(
    model: Model,
    given: InputOptions,
    loading: LoadOptions,
    quantizing: QuantizeOptions,
    code: CodeOptions,
    running: SessionOptions,
    runs: Runs = None,
    trace: Annotated[Path | None, option("--trace", metavar="FILE", help="Also write a Chrome trace.")] = None,
    json: Json = False,
) -> None:
    """Time each layer, beside the processor's measured peak."""
    from nnc.api import Pipeline
    from nnc.profiling import chrome_trace, profile_graph
    from nnc.samples import safe_inputs

    graph = quantizing.applied(loading.load(model))
    arrays = given.read(graph.inputs) if given.files else safe_inputs(graph.inputs, seed=0)
    found = profile_graph(graph, arrays, Pipeline.of(**code.keywords), runs=runs, **running.keywords)
    if json:
        calls = [{**asdict(call), **found.rates(call)} for call in found.calls]
        say_json({**asdict(found), "calls": calls, "seconds": found.total.seconds, **found.rates(found.total)})
    else:
        _say_profile(found)
    if trace:
        trace.parent.mkdir(parents=True, exist_ok=True)
        trace.write_text(dumps(chrome_trace(found)))
        if not json:
            say(f"Wrote {trace}; open it in Perfetto or chrome://tracing")


def _say_profile(found: "Profile") -> None:
    total = found.total
    rows = [("time", "share", "GFLOP/s", "of peak", "kernel", "layers")]
    for call in (*found.calls, total):
        rates = found.rates(call)
        speed = (f"{rates['gflops']:.1f}", f"{rates['share_of_peak']:.0%}") if call.flops else ("", "")
        share = f"{call.seconds / total.seconds:.1%}" if total.seconds else ""
        rows.append((seconds_text(call.seconds), share, *speed, call.kernel, ", ".join(call.layers)))
    say_table(">>>><<", rows)
    say(
        f"Medians of {counted(found.runs, 'run')} for {found.target} on {found.device}. "
        f"The peak on {counted(found.threads, 'thread')} is {found.peak_gflops:.1f} GFLOP/s.",
        "FLOPs are the textbook algorithm's, so a Winograd layer can pass 100%.",
    )
    if found.emulated:
        say(EMULATED)
