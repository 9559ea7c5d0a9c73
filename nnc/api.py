"""Loading and compiling: the whole pipeline on one page.

model file -> import -> Graph -> passes -> Graph -> tasks -> Sequence -> C++ -> library
"""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy.typing as npt

from nnc import passes, sequence
from nnc.backends import cpu, opencl
from nnc.backends.kernel import Launch
from nnc.build.artifact import build_artifact
from nnc.emit import SelfTest
from nnc.errors import Error, require_known
from nnc.importers import Boundary, import_model
from nnc.importers.plugins import Plugin, using_plugins
from nnc.ir import Graph, StateFormat
from nnc.ir.size import bounded_by
from nnc.passes import float16_weights
from nnc.passes.preprocess import Preprocess, add_preprocessing
from nnc.passes.quantized import is_quantized
from nnc.progress import step
from nnc.quantization import MAX_ERROR, CalibrationData, Quantized, quantize_graph
from nnc.report import History, read_times, render_page
from nnc.run import Artifact, find_device
from nnc.scheduling import Offload, Schedule, interleave
from nnc.targets import Target, ToolchainChoice, find_target, is_native

_log = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]

GOALS = ("none", "speed", "size", "memory")
# Everything that `disable` can turn off, in the order in which it happens: name -> description.
OPTIMISATIONS: Mapping[str, str] = {
    **passes.OPTIMISATIONS,
    **float16_weights.OPTIMISATIONS,
    **cpu.OPTIMISATIONS,
    **sequence.OPTIMISATIONS,
}


def load(
    path: StrPath,
    *,
    weights: StrPath | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, npt.ArrayLike] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    format: str | None = None,
    signature: str | None = None,
    plugins: Iterable[Plugin] | None = None,
    preprocess: Preprocess | None = None,
) -> Graph:
    """The model in a file, as a graph with static shapes.

    `input_shapes` and `constants` fix inputs' shapes and values by name. `inputs` and `outputs` cut the graph at
    named tensors and set their order. The format is recognised from the content unless `format` names it.
    `signature` picks one of a SavedModel's or a TFLite model's. `plugins` are custom operators, or Python files that
    define some. `preprocess` makes an input take uint8 pixels: a format or `Pixels`, or a dict of those by input.
    """
    boundary = Boundary(
        input_shapes or {},
        constants or {},
        None if inputs is None else _names(inputs),
        None if outputs is None else _names(outputs),
        signature,
    )
    with using_plugins(plugins), step(f"Reading {Path(path).name}"):
        graph = import_model(Path(path), boundary, None if weights is None else Path(weights), format)
        graph = passes.lower_to_integers(graph)
    return graph if preprocess is None else add_preprocessing(graph, preprocess)


def quantize(
    graph: Graph, calibration: CalibrationData, *, keep_float: Iterable[str] = (), max_error: float = MAX_ERROR
) -> Quantized:
    """A float graph in int8, as `.graph`, with the error of each layer. Its inputs and outputs stay float.

    `calibration` holds typical inputs: a folder or a file of pictures, .npy or .npz, a `Calibration`, or an iterable
    of arrays. `keep_float` names layers to leave alone; * matches anything. Further layers stay in float until no
    part of an output errs by more than `max_error`, as a share of its own size.
    """
    return quantize_graph(require_graph(graph), calibration, _names(keep_float), max_error)


def compile(
    graph: Graph,
    out_dir: StrPath,
    *,
    name: str = "model",
    target: str = "host",
    backend: str = "cpu",
    emit: str = "shared",
    optimize: str = "speed",
    disable: Iterable[str] = (),
    weights_mode: str = "embedded",
    toolchain: StrPath | None = None,
    sysroot: StrPath | None = None,
    self_test: bool | None = None,
    profile: StrPath | None = None,
    pin: Mapping[str, str] | None = None,
    gpu_precision: str = "float32",
    quantize: str | None = None,
    calibration: CalibrationData | None = None,
    keep_float: Iterable[str] = (),
    max_error: float = MAX_ERROR,
    report: bool = False,
    dump_graphs: StrPath | None = None,
) -> Artifact:
    """Write the library `name` into `out_dir`, and build it unless `emit` is "source".

    `toolchain` is "zig", "gnu", a CMake toolchain file or a C++ compiler, and `sysroot` a copy of the device's root
    folder. `self_test` stores outputs of the interpreter in the example program; by default only for another machine.
    The hetero backend schedules from the file `profile`. With it and with opencl, `pin` maps layers to "cpu" or
    "opencl", and `gpu_precision` "float16" halves what the GPU stores.
    `quantize="int8"` first passes the graph, `calibration`, `keep_float` and `max_error` through `nnc.quantize`.
    `report` also writes report.html, with the times in `profile` on any backend. `dump_graphs` is a folder that gets
    the graph after each pass, as DOT.
    """
    pipeline = Pipeline.of(
        target=target,
        backend=backend,
        optimize=optimize,
        disable=disable,
        toolchain=toolchain,
        sysroot=sysroot,
        profile=None if report and backend != "hetero" else profile,
        pin=pin,
        gpu_precision=gpu_precision,
    )
    if emit != "source":
        pipeline.choice.find(pipeline.target)  # A missing compiler is reported before the slow steps.
    graph = quantize_if_asked(graph, quantize, calibration, keep_float, max_error)
    history = History(require_graph(graph), None if dump_graphs is None else Path(dump_graphs))
    lowered = pipeline.lower(graph, observe=history.record)
    page = _report(name, pipeline, history, lowered, profile) if report else None
    stored = _record_self_test(graph, self_test, pipeline)
    return pipeline.build(
        lowered,
        Path(out_dir),
        name=name,
        emit=emit,
        weights_mode=weights_mode,
        self_test=stored,
        report=page,
        quantization=graph.quantization_record,
    )


@dataclass(frozen=True)
class Pipeline:
    """The stages after import, under one choice of options. The tools that look inside a compile run them singly."""

    target: Target
    optimize: str
    disabled: frozenset[str]
    choice: ToolchainChoice = field(default_factory=ToolchainChoice)
    offload: Offload = field(default_factory=Offload)

    @staticmethod
    def of(
        *,
        target: str = "host",
        backend: str = "cpu",
        optimize: str = "speed",
        disable: Iterable[str] = (),
        toolchain: StrPath | None = None,
        sysroot: StrPath | None = None,
        profile: StrPath | None = None,
        pin: Mapping[str, str] | None = None,
        gpu_precision: str = "float32",
    ) -> "Pipeline":
        offload = Offload.of(backend, gpu_precision, profile, pin)
        require_known("optimisation goal", optimize, GOALS)
        disabled = _names(disable)
        for name in disabled:
            require_known("optimisation", name, OPTIMISATIONS)
        turned_off = frozenset(OPTIMISATIONS if optimize == "none" else disabled)
        return Pipeline(find_target(target), optimize, turned_off, ToolchainChoice.of(toolchain, sysroot), offload)

    def require_runnable(self, device: str | None) -> None:
        """For tools that go on to run the code, so that they fail before the build and not after it."""
        find_device(device, self.target, self.choice.sysroot)
        self.choice.find(self.target)

    def without(self, optimisation: str) -> "Pipeline":
        return replace(self, disabled=self.disabled | {optimisation})

    def rounds_weights(self, graph: Graph) -> bool:
        """A quantized model's weights are small already, and its bits are promised."""
        return self.optimize == "size" and float16_weights.NAME not in self.disabled and not is_quantized(graph)

    def run_passes(self, graph: Graph, observe: passes.Observer | None = None) -> Graph:
        return passes.run_passes(require_graph(graph), self.disabled, self.rounds_weights(graph), observe)

    def prepare(self, graph: Graph, observe: passes.Observer | None = None) -> Graph:
        """The graph whose nodes the devices share out."""
        with step("Optimising the graph"):
            graph = cpu.fill_vectors(self.run_passes(graph, observe), self.target.instruction_set.lanes)
            if observe:
                observe("fill-vectors", graph)
            return graph

    def lower(self, graph: Graph, fallback: bool = True, observe: passes.Observer | None = None) -> sequence.Sequence:
        """With `fallback`, a sequence that uses the GPU also holds one that does not."""
        prepared = self.prepare(graph, observe)
        schedule = self.offload.schedule(prepared, self.target)
        lowered = self.lower_prepared(prepared, schedule, StateFormat.of(graph), fallback)
        if not self.rounds_weights(graph):
            return lowered
        _log.warning("--optimize size rounds weights to float16; --disable %s keeps them exact", float16_weights.NAME)
        lowered.weights.halve()
        return lowered

    def lower_prepared(
        self, graph: Graph, schedule: Schedule, state_format: StateFormat | None = None, fallback: bool = False
    ) -> sequence.Sequence:
        cpu_tasks = partial(cpu.select_tasks, graph, self.target.instruction_set, self.optimize, self.disabled)
        with step("Choosing kernels and packing weights"):
            if schedule.on_gpu:
                tasks = interleave(schedule, opencl.gpu_for(self.target, self.offload.gpu_precision), cpu_tasks)
            else:
                tasks, fallback = cpu_tasks(), False
            lowered = sequence.sequence_graph(
                graph, tasks, self.disabled, state_format, cpu_tasks() if fallback else None
            )
        if schedule.on_gpu and not any(isinstance(call.kernel, Launch) for call in lowered.calls):
            return self.lower_prepared(graph, replace(schedule, on_gpu=frozenset()), state_format)  # It had only views.
        return replace(lowered, prediction=schedule.prediction)

    def build(
        self,
        lowered: sequence.Sequence,
        out_dir: Path,
        *,
        name: str = "model",
        emit: str = "shared",
        weights_mode: str = "embedded",
        profiling: bool = False,
        self_test: SelfTest | None = None,
        report: str | None = None,
        quantization: Mapping[str, object] | None = None,
    ) -> Artifact:
        with step("Writing C++" if emit == "source" else "Compiling C++"):
            build_artifact(
                replace(lowered, fallback=None) if profiling else lowered,  # Its calls have no place in a profile.
                out_dir,
                name=name,
                target=self.target,
                emit=emit,
                weights_mode=weights_mode,
                profiling=profiling,
                choice=self.choice,
                self_test=self_test,
                report=report,
                details={
                    "backend": self.offload.backend,
                    "gpu_precision": self.offload.gpu_precision,
                    "optimize": self.optimize,
                    "disabled": sorted(self.disabled),
                    "quantization": quantization,
                },
            )
        return Artifact.open(out_dir)


def require_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a graph, not {type(graph).__name__}", "read the model with nnc.load(path) first")
    return graph


def quantize_if_asked(
    graph: Graph, to: str | None, calibration: CalibrationData | None, keep_float: Iterable[str], max_error: float
) -> Graph:
    if to is None:
        if calibration is not None or _names(keep_float) or max_error != MAX_ERROR:
            raise Error("`calibration`, `keep_float` and `max_error` apply only to quantization", 'add quantize="int8"')
        return graph
    require_known("quantized type", to, ["int8"])
    if calibration is None:
        raise Error("quantization needs calibration data", "give `calibration`, a folder or a list of typical inputs")
    return quantize(graph, calibration, keep_float=keep_float, max_error=max_error).graph


def _report(
    name: str, pipeline: Pipeline, history: History, lowered: sequence.Sequence, profile: StrPath | None
) -> str:
    target, offload = pipeline.target.name, pipeline.offload
    options = {"target": target, "backend": offload.backend, "optimize": pipeline.optimize}
    if offload.backend != "cpu":
        options["gpu-precision"] = offload.gpu_precision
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
                return SelfTest.record(
                    model, in_float16=pipeline.offload.gpu_precision == "float16", wanted=bool(wanted)
                )
    except Error as error:
        message = f"the example program can have no self-test: on seeded inputs, {error.message}"
        if wanted:
            raise Error(message, "compile without --self-test, and check with `nnc verify --input`") from None
        _log.warning("%s", message)
        return None


def _names(names: Iterable[str]) -> list[str]:
    """A lone string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)
