"""Accounting for what nnc rounds on purpose: weights to float16, or a whole model to int8."""

from dataclasses import replace
from functools import partial
from typing import Any

from nnc.api import Pipeline
from nnc.ir import Array, Graph
from nnc.passes.float16_weights import NAME
from nnc.quantization import compare_runs
from nnc.sensitivity import Runs, gaps
from nnc.verification.flips import allow_for_flips
from nnc.verification.report import Comparison, Loss
from nnc.verification.trial import Allowance, Trial

# Beyond this share of an output's largest value, the rounding harms the model and is no excuse.
_MOST_ALLOWANCE = 2e-2


def account_for_rounding(
    graph: Graph, pipeline: Pipeline, trial: Trial, got: list[Array]
) -> tuple[Comparison, Trial, str]:
    """The strict comparison with the rounded model, the trial for references that are not rounded, and a note.

    That trial allows each output just what the rounding alone moves it by, in the interpreter, on these inputs.
    """
    rounded, exact = (trial.after_passes(graph, each)[-1] for each in (pipeline, pipeline.without(NAME)))
    effects = list(map(trial.measure_whole, graph.outputs, rounded, exact))
    allowances = {
        effect.name: Allowance(min(effect.error, _MOST_ALLOWANCE), moves)
        for effect, moves in zip(effects, map(gaps, rounded, exact), strict=True)
    }
    worst = max(effects, key=lambda effect: effect.error)
    note = (
        f"float16 weights alone move {worst.name!r} by {worst.error:.1e}. Other references allow for that in floats, "
        f"up to {_MOST_ALLOWANCE:g}; --disable {NAME} avoids it"
    )
    strict = Comparison("interpreter with float16 weights", trial.compare(graph, got, rounded))
    strict = allow_for_flips(strict, graph, trial, got, partial(trial.compiled, pipeline=pipeline), pipeline.run_passes)
    return strict, replace(trial, allowances=allowances), note


def quantization_losses(graph: Graph, trial: Trial, got: Runs | None) -> tuple[Loss, ...]:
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
