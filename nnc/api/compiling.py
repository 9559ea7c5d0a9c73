"""From a graph to an artifact: quantizing, the pipeline, the report and the self-test."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from nnc import sequence
from nnc.api.pipeline import Pipeline, require_graph
from nnc.emit import SelfTest
from nnc.errors import Error
from nnc.ir import Graph
from nnc.ir.size import bounded_by
from nnc.option_types import options_of, select, with_options
from nnc.options import (
    AccuracyOptions,
    CodeOptions,
    CompileOptions,
    LibraryOptions,
    QuantizeOptions,
    StrPath,
)
from nnc.progress import step
from nnc.quantization import CalibrationData, Quantized, quantize_graph
from nnc.report import History, read_times, render_page
from nnc.run import Artifact
from nnc.scheduling import tuned_backend
from nnc.targets import is_native

_log = logging.getLogger(__name__)


@with_options
def quantize(
    graph: Graph, calibration: CalibrationData | None = None, *, to: str = "int8", **options: Unpack[AccuracyOptions]
) -> Quantized:
    """A float graph quantized `to` one of the option `quantize`'s types, as `.graph`. Inputs and outputs stay float.

    `calibration` holds typical inputs: a folder or a file of pictures, .npy or .npz, a `Calibration`, or an iterable
    of arrays. Only "int8" needs it. Without it, the other types measure their error on seeded inputs.
    """
    return quantize_graph(require_graph(graph), calibration, to=to, **options)


@with_options
def compile(graph: Graph, out_dir: StrPath, **options: Unpack[CompileOptions]) -> Artifact:
    """Write a C++ library into `out_dir`, and build it. If that fails, the folder stays as it was."""
    code, dump_graphs = select(CodeOptions, options), options["dump_graphs"]
    if options["report"] and code["backend"] != "hetero" and code["profile"] and not tuned_backend(code["profile"]):
        code["profile"] = None  # Only the report reads it.
    pipeline = Pipeline.of(**code)
    if options["emit"] != "source":
        pipeline.choice.find(pipeline.target)  # A missing compiler is reported before the slow steps.
    graph = quantize_if_asked(graph, options)
    history = History(require_graph(graph), None if dump_graphs is None else Path(dump_graphs))
    lowered = pipeline.lower(graph, observe=history.record)
    page = _report(options["name"], pipeline, history, lowered, options["profile"]) if options["report"] else None
    return pipeline.build(
        lowered,
        Path(out_dir),
        self_test=_record_self_test(graph, options["self_test"], pipeline),
        report=page,
        quantization=graph.quantization_record,
        **select(LibraryOptions, options),
    )


def quantize_if_asked(graph: Graph, options: QuantizeOptions) -> Graph:
    accuracy, calibration = select(AccuracyOptions, options), options["calibration"]
    if options["quantize"] is None:
        is_usual = accuracy["max_error"] == options_of(AccuracyOptions)["max_error"].default
        if calibration is not None or accuracy["keep_float"] or not is_usual:
            raise Error("`calibration`, `keep_float` and `max_error` apply only to quantization", 'add quantize="int8"')
        return graph
    return quantize(graph, calibration, to=options["quantize"], **accuracy).graph


def _report(
    name: str, pipeline: Pipeline, history: History, lowered: sequence.Sequence, profile: StrPath | None
) -> str:
    target, offload = pipeline.target.name, pipeline.offload
    options = {"target": target, "backend": offload.backend, "optimize": pipeline.optimize}
    if offload.backend != "cpu":
        options["gpu-precision"] = offload.gpu_precision
    elif pipeline.uses_float16:
        options["cpu-precision"] = "float16"
    if pipeline.disabled and pipeline.optimize != "none":
        options["disable"] = ",".join(sorted(pipeline.disabled))
    with step("Drawing the report"):
        times = (
            None if profile is None else read_times(Path(profile), history.last, lowered, target, offload.gpu_precision)
        )
        return render_page(name, options, history, lowered, times)


def _record_self_test(graph: Graph, wanted: bool | None, pipeline: Pipeline) -> SelfTest | None:
    if not wanted and (wanted is not None or is_native(pipeline.target)):
        return None
    try:
        with step("Running the interpreter for the self-test"):
            model = pipeline.run_passes(graph) if pipeline.rounds_weights(graph) else graph
            with nullcontext() if wanted else bounded_by(model):  # Unasked, a long loop must not hold up the compile.
                return SelfTest.record(model, in_float16=pipeline.uses_float16, wanted=bool(wanted))
    except Error as error:
        message = f"the example program can have no self-test: on seeded inputs, {error.message}"
        if wanted:
            raise Error(message, "compile without --self-test, and check with `nnc verify --input`") from None
        _log.warning("%s", message)
        return None
