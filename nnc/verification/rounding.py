"""Verifying code whose weights were rounded to float16."""

from dataclasses import replace

from nnc.api import Pipeline
from nnc.ir import Array, Graph
from nnc.passes.float16_weights import NAME
from nnc.verification.report import Comparison
from nnc.verification.trial import Trial

# Beyond this share of an output's largest value, the rounding harms the model and is no excuse.
_MOST_ALLOWANCE = 2e-2


def account_for_rounding(
    graph: Graph, pipeline: Pipeline, trial: Trial, got: list[Array]
) -> tuple[Comparison, Trial, str]:
    """The strict comparison with the rounded model, the trial for references that are not rounded, and a note.

    That trial allows each output just what the rounding alone moves it by, in the interpreter, on these inputs.
    """
    rounded = trial.after_passes(graph, pipeline)
    effects = trial.compare(graph, rounded, trial.after_passes(graph, pipeline.without(NAME)))
    allowances = {effect.name: min(effect.error, _MOST_ALLOWANCE) for effect in effects}
    worst = max(effects, key=lambda effect: effect.error)
    note = (
        f"float16 weights alone move {worst.name!r} by {worst.error:.1e}. Other references allow for that in floats, "
        f"up to {_MOST_ALLOWANCE:g}; --disable {NAME} avoids it"
    )
    strict = Comparison("interpreter with float16 weights", trial.compare(graph, got, rounded))
    return strict, replace(trial, allowances=allowances), note
