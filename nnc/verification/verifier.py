"""The verification itself: choose inputs, run every engine, compare."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnc.api import Pipeline, StrPath, require_graph
from nnc.artifact import Placement
from nnc.errors import Error
from nnc.interpreter import Interpreter
from nnc.ir import Array, Arrays, Graph, bind_inputs
from nnc.ops import Dequantize
from nnc.passes import float16_weights
from nnc.passes.quantized import DRIFT, float_layers, is_quantized, may_drift
from nnc.progress import step
from nnc.samples import last_of_runs, runs_to_check, safe_inputs, varied_inputs
from nnc.verification.faults import compiler_fault, import_fault
from nnc.verification.frameworks import Unavailable, open_framework
from nnc.verification.measure import first_failure
from nnc.verification.quantized import compare_by_layer
from nnc.verification.report import Comparison, Fault, Report
from nnc.verification.rounding import account_for_rounding
from nnc.verification.trial import Trial

# A framework may round a float16 model's tensors after every layer, where nnc keeps them in float32.
_FLOAT16_TOLERANCE = 2e-2
# Frameworks approximate sigmoid and tanh to a few roundings of 1.0, however small the result.
_SIGMOID_NOISE = 4 * 2.0**-23


def verify(
    graph: Graph,
    arrays: Arrays | None = None,
    *,
    seed: int = 0,
    tolerance: float = 1e-3,
    threads: int = 1,
    target: str = "host",
    backend: str = "cpu",
    optimize: str = "speed",
    disable: Iterable[str] = (),
    toolchain: StrPath | None = None,
    sysroot: StrPath | None = None,
    device: str | None = None,
    affinity: Collection[int] | None = None,
    profile: StrPath | None = None,
    pin: Mapping[str, str] | None = None,
    gpu_precision: str = "float32",
    opencl_device: str | int | None = None,
    cpu_fallback: bool | None = None,
) -> Report:
    """Compile `graph`, and compare its outputs with the interpreter's and with the model's own framework's.

    The inputs are `arrays`, or else drawn from `seed`. `tolerance` is relative to each output's largest value.
    """
    require_graph(graph)
    pipeline = Pipeline.of(
        target=target,
        backend=backend,
        optimize=optimize,
        disable=disable,
        toolchain=toolchain,
        sysroot=sysroot,
        profile=profile,
        pin=pin,
        gpu_precision=gpu_precision,
    )
    pipeline.require_runnable(device)
    Placement.of(threads, affinity)
    if not 0 <= tolerance < np.inf:
        raise Error(f"the tolerance {tolerance} is not a finite number from 0 up")
    with step("Running the interpreter"):
        inputs, expected = _interpret(graph, arrays, seed)
    running = {"threads": threads, "device": device, "affinity": affinity}
    devices = {"opencl_device": opencl_device, "cpu_fallback": cpu_fallback}
    trial = Trial(inputs, tolerance, running | devices, drift=_drift(graph), runs=runs_to_check(graph))
    got, fell_back = trial.compiled_run(graph, pipeline)
    notes = [note for output, array in zip(graph.outputs, expected, strict=True) if (note := _weak(output.name, array))]
    if fell_back:
        notes.append("the CPU did all the work for lack of an OpenCL device, so the GPU's kernels were not checked")
    comparisons, lenient = [], trial
    if pipeline.rounds_weights(graph):
        strict, lenient, note = account_for_rounding(graph, pipeline, trial, got)
        comparisons, notes = [strict], [*notes, note]
    comparisons.insert(0, Comparison("interpreter", lenient.compare(graph, got, expected)))
    is_compiled_right = all(comparison.passed for comparison in comparisons)
    if gpu_precision == "float16" and not is_compiled_right:
        notes.append(
            "the GPU rounds every tensor to float16, which alone can exceed the tolerance: "
            "raise --tolerance if the model can bear this error, or --pin layers to the CPU"
        )
    if graph.state:
        notes.append(f"the model keeps state, so the last of {trial.runs} runs on the same inputs was compared")

    fault = None
    try:
        comparison, fault, remarks = _beside_framework(graph, lenient, got, expected)
        comparisons.append(comparison)
        notes += remarks
    except Unavailable as reason:
        notes.append(f"the import was not checked against the model's own framework: {reason}")

    if fault is None and not is_compiled_right:
        with step("Finding the first layer that diverges"):
            fault = compiler_fault(graph, pipeline.without(float16_weights.NAME), trial)
    return Report(tuple(comparisons), fault, tuple(notes))


def _beside_framework(
    graph: Graph, trial: Trial, got: list[Array], expected: list[Array]
) -> tuple[Comparison, Fault | None, list[str]]:
    """The comparison, the import's fault if it has one, and notes."""
    if graph.source and graph.source.quantized_by_nnc:
        raise Unavailable("it runs the float model, which `nnc verify` checks without --quantize")
    outside, notes = replace(trial, sigmoid_noise=_SIGMOID_NOISE, drift=None), []
    with step("Running the model's own framework"):
        framework = open_framework(graph)
        if framework.computes_in_float16 and trial.tolerance < _FLOAT16_TOLERANCE:
            outside = replace(outside, tolerance=_FLOAT16_TOLERANCE)
            notes.append(f"{framework.name} rounds this model to float16 between layers, so it gets more tolerance")
        if is_quantized(graph) or any(isinstance(node.op, Dequantize) for node in graph.nodes):
            notes.append(f"{framework.name} rounds in its own way, so each layer was given that runtime's operands")
            return *compare_by_layer(graph, framework, outside), notes
        results = framework.run(trial.arrays, [output.name for output in graph.outputs], trial.runs)
    references = [results[output.name] for output in graph.outputs]
    comparison = Comparison(framework.name, outside.compare(graph, got, references))
    if comparison.passed or not first_failure(outside.compare(graph, expected, references)):
        return comparison, None, notes
    with step("Finding the first layer that diverges"):
        return comparison, import_fault(graph, framework, outside), notes


def _drift(graph: Graph) -> float | None:
    if is_quantized(graph) and not float_layers(graph):
        return 0
    return DRIFT if may_drift(graph) else None


def _interpret(graph: Graph, arrays: Arrays | None, seed: int) -> tuple[list[Array], list[Array]]:
    """The inputs and the interpreter's outputs. Seeded inputs that lie outside the model's domain are redrawn."""
    runs = runs_to_check(graph)
    if arrays is None:
        with suppress(Error):
            inputs = varied_inputs(graph, seed)
            outputs = last_of_runs(Interpreter(graph).run, inputs, runs)
            if not any(np.isnan(output).any() for output in outputs):
                return inputs, outputs
    inputs = safe_inputs(graph.inputs, seed) if arrays is None else bind_inputs(graph.inputs, arrays)
    return inputs, last_of_runs(Interpreter(graph).run, inputs, runs)


def _weak(name: str, expected: Array) -> str | None:
    if expected.size and not (np.isfinite(expected) & (expected != 0)).any():
        return f"output {name!r} has no finite value but zero on these inputs, so its agreement shows little"
    return None
