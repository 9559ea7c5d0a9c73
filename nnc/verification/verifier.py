"""The verification itself: choose inputs, run every engine, compare."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from nnc.api import Pipeline, quantize_if_asked, require_graph
from nnc.errors import Error
from nnc.interpreter import Interpreter
from nnc.ir import Array, Arrays, Graph, bind_inputs
from nnc.option_types import select, with_options
from nnc.options import CodeOptions, SessionOptions, VerifyOptions
from nnc.passes import float16_weights
from nnc.passes.quantized import float_layers, is_quantized
from nnc.progress import step
from nnc.quantization import compare_runs
from nnc.run import Placement
from nnc.samples import last_of_runs, runs_to_check, safe_inputs, varied_inputs
from nnc.sensitivity import DISTURBANCE, FLOAT16_DISTURBANCE, Runs, gaps, largest
from nnc.verification.faults import compiler_fault
from nnc.verification.flips import allow_for_flips
from nnc.verification.frameworks import Unavailable
from nnc.verification.reference import compare_with_framework
from nnc.verification.report import Comparison, Loss, Report
from nnc.verification.trial import Allowance, Trial

# Beyond this share of an output's largest value, the rounding harms the model and is no excuse.
_MOST_ALLOWANCE = 2e-2


@with_options
def verify(graph: Graph, arrays: Arrays | None = None, **options: Unpack[VerifyOptions]) -> Report:
    """Compile `graph`, and compare its outputs with the interpreter's and with the model's own framework's.

    The inputs are `arrays`, or else drawn from `seed`. `tolerance` is relative to each output's largest value,
    and to each element's own scale.
    """
    require_graph(graph)
    pipeline, in_float16 = Pipeline.of(**select(CodeOptions, options)), options["gpu_precision"] == "float16"
    pipeline.require_runnable(options["device"])
    Placement.of(options["threads"], options["affinity"])
    if not 0 <= options["tolerance"] < np.inf:
        raise Error(f"the tolerance {options['tolerance']} is not a finite number from 0 up")
    graph = quantize_if_asked(graph, options)
    with step("Running the interpreter"):
        inputs, expected = _interpret(graph, arrays, options["seed"])
    trial = Trial(
        [inputs] * runs_to_check(graph),
        options["tolerance"],
        select(SessionOptions, options),
        is_exact=is_quantized(graph) and not float_layers(graph),
        disturbance=FLOAT16_DISTURBANCE if in_float16 else DISTURBANCE,
    )
    runs, fell_back = trial.compiled_run(graph, pipeline)
    got, reach = runs[-1], trial.reach(graph)
    unchecked = _without_finite_values(graph, expected)
    notes = [
        f"output {output.name!r} has no finite value but zero on these inputs, so its agreement shows little"
        for output, array in zip(graph.outputs, expected, strict=True)
        if array.size and not largest(array) and output.name not in unchecked
    ]
    if fell_back:
        notes.append("the CPU did all the work for lack of an OpenCL device, so the GPU's kernels were not checked")
    if pipeline.rounds_weights(graph):
        strict, lenient, note = _account_for_rounding(graph, pipeline, trial, got)
        comparisons = [Comparison("interpreter", lenient.compare(graph, got, expected, reach)), strict]
        notes.append(note)
    else:
        found, lenient = Comparison("interpreter", trial.compare(graph, got, expected, reach)), trial
        comparisons = [allow_for_flips(found, graph, trial, got, partial(trial.compiled, pipeline=pipeline))]
    is_compiled_right = all(comparison.passed for comparison in comparisons)
    if in_float16 and not is_compiled_right:
        notes.append(
            "the GPU rounds every tensor to float16, which alone can exceed the tolerance: "
            "raise --tolerance if the model can bear this error, or --pin layers to the CPU"
        )
    if graph.state:
        notes.append(f"the model keeps state, so the last of {len(runs)} runs on the same inputs was compared")

    fault = None
    try:
        comparison, fault, remarks = compare_with_framework(graph, lenient, runs, expected, reach, comparisons[-1])
        comparisons.append(comparison)
        notes += remarks
    except Unavailable as reason:
        notes.append(f"the import was not checked against the model's own framework: {reason}")

    if fault is None and not is_compiled_right:
        with step("Finding the first layer that diverges"):
            fault = compiler_fault(graph, pipeline.without(float16_weights.NAME), trial)
    losses = _quantization_losses(graph, trial, None if arrays is None else runs)
    return Report(tuple(comparisons), fault, tuple(notes), unchecked, losses)


def _interpret(graph: Graph, arrays: Arrays | None, seed: int) -> tuple[list[Array], list[Array]]:
    """The inputs and the interpreter's outputs. Seeded inputs that lie outside the model's domain are redrawn."""
    runs = runs_to_check(graph)
    if arrays is None:
        with suppress(Error):
            inputs = varied_inputs(graph, seed)
            outputs = last_of_runs(Interpreter(graph).run, inputs, runs)
            if not any(np.isnan(output).any() for output in outputs) and not _without_finite_values(graph, outputs):
                return inputs, outputs
    inputs = safe_inputs(graph.inputs, seed) if arrays is None else bind_inputs(graph.inputs, arrays)
    return inputs, last_of_runs(Interpreter(graph).run, inputs, runs)


def _without_finite_values(graph: Graph, outputs: list[Array]) -> tuple[str, ...]:
    """NaN agrees with NaN whatever the code computes. A constant output has nothing to compute."""
    rows = zip(graph.results, outputs, strict=True)
    return tuple(name for (name, value), y in rows if value.data is None and y.size and not np.isfinite(y).any())


def _account_for_rounding(
    graph: Graph, pipeline: Pipeline, trial: Trial, got: list[Array]
) -> tuple[Comparison, Trial, str]:
    """The strict comparison with the rounded model, the trial for references that are not rounded, and a note.

    That trial allows each output just what the rounding alone moves it by, in the interpreter, on these inputs.
    """
    rounded, exact = (
        trial.after_passes(graph, each)[-1] for each in (pipeline, pipeline.without(float16_weights.NAME))
    )
    effects = list(map(trial.measure_whole, graph.outputs, rounded, exact))
    allowances = {
        effect.name: Allowance(min(effect.error, _MOST_ALLOWANCE), moves)
        for effect, moves in zip(effects, map(gaps, rounded, exact), strict=True)
    }
    worst = max(effects, key=lambda effect: effect.error)
    note = (
        f"float16 weights alone move {worst.name!r} by {worst.error:.1e}. Other references allow for that in floats, "
        f"up to {_MOST_ALLOWANCE:g}; --disable {float16_weights.NAME} avoids it"
    )
    strict = Comparison("interpreter with float16 weights", trial.compare(graph, got, rounded))
    strict = allow_for_flips(strict, graph, trial, got, partial(trial.compiled, pipeline=pipeline), pipeline.run_passes)
    return strict, replace(trial, allowances=allowances), note


def _quantization_losses(graph: Graph, trial: Trial, got: Runs | None) -> tuple[Loss, ...]:
    """On the calibration data, and in `got` if the user gave the inputs. Drawn ones are not typical."""
    if graph.before_quantization is None or graph.quantization_record is None:
        return ()
    record: dict[str, Any] = dict(graph.quantization_record)
    original, budget, parts = graph.before_quantization, record["max_error"], record["worst_parts"]
    losses = [Loss(name, parts.get(name, ""), error, budget, "calibration") for name, error in record["errors"].items()]
    if got is not None:
        measured = compare_runs(original, trial.interpreted(original), got)
        losses += [Loss(name, worst.part, worst.error, budget, "given") for name, worst in measured.items()]
    return tuple(losses)
