"""The verification itself: choose inputs, run every engine, compare."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnc.api import Pipeline, StrPath, require_graph
from nnc.artifact import Placement
from nnc.errors import Error
from nnc.interpreter import Interpreter
from nnc.ir import Array, Arrays, Graph, bind_inputs
from nnc.progress import step
from nnc.samples import safe_inputs, varied_inputs
from nnc.verification.faults import compiler_fault, import_fault
from nnc.verification.frameworks import Unavailable, open_framework
from nnc.verification.measure import first_failure
from nnc.verification.report import Comparison, Report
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
) -> Report:
    """Compile `graph`, and compare its outputs with the interpreter's and with the model's own framework's.

    The inputs are `arrays`, or else drawn from `seed`. `tolerance` is relative to each output's largest value.
    """
    require_graph(graph)
    pipeline = Pipeline.of(
        target=target, backend=backend, optimize=optimize, disable=disable, toolchain=toolchain, sysroot=sysroot
    )
    pipeline.require_runnable(device)
    Placement.of(threads, affinity)
    if not 0 <= tolerance < np.inf:
        raise Error(f"the tolerance {tolerance} is not a finite number from 0 up")
    with step("Running the interpreter"):
        inputs, expected = _interpret(graph, arrays, seed)
    trial = Trial(inputs, tolerance, {"threads": threads, "device": device, "affinity": affinity})
    got = trial.compiled(graph, pipeline)
    comparisons = [Comparison("interpreter", trial.compare(graph, got, expected))]
    notes = [note for output, array in zip(graph.outputs, expected, strict=True) if (note := _weak(output.name, array))]

    fault = None
    try:
        with step("Running the model's own framework"):
            framework = open_framework(graph)
            results = framework.run(inputs, [output.name for output in graph.outputs])
        references = [results[output.name] for output in graph.outputs]
        outside = replace(trial, sigmoid_noise=_SIGMOID_NOISE)
        if framework.computes_in_float16 and tolerance < _FLOAT16_TOLERANCE:
            outside = replace(outside, tolerance=_FLOAT16_TOLERANCE)
            notes.append(f"{framework.name} rounds this model to float16 between layers, so it gets more tolerance")
        comparisons.append(Comparison(framework.name, outside.compare(graph, got, references)))
        if not comparisons[-1].passed and first_failure(outside.compare(graph, expected, references)):
            with step("Finding the first layer that diverges"):
                fault = import_fault(graph, framework, outside)
    except Unavailable as reason:
        notes.append(f"the import was not checked against the model's own framework: {reason}")

    if fault is None and not comparisons[0].passed:
        with step("Finding the first layer that diverges"):
            fault = compiler_fault(graph, pipeline, trial)
    return Report(tuple(comparisons), fault, tuple(notes))


def _interpret(graph: Graph, arrays: Arrays | None, seed: int) -> tuple[list[Array], list[Array]]:
    """The inputs and the interpreter's outputs. Seeded inputs that lie outside the model's domain are redrawn."""
    interpreter = Interpreter(graph)
    if arrays is None:
        with suppress(Error):
            inputs = varied_inputs(graph, seed)
            outputs = interpreter.run(inputs)
            if not any(np.isnan(output).any() for output in outputs):
                return inputs, outputs
    inputs = safe_inputs(graph.inputs, seed) if arrays is None else bind_inputs(graph.inputs, arrays)
    return inputs, interpreter.run(inputs)


def _weak(name: str, expected: Array) -> str | None:
    if expected.size and not (np.isfinite(expected) & (expected != 0)).any():
        return f"output {name!r} has no finite value but zero on these inputs, so its agreement shows little"
    return None
