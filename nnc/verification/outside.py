"""The comparison with the model's own framework, which alone can show a fault in import."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from nnc.ir import Array, Graph
from nnc.progress import step
from nnc.sensitivity import FLOAT16_DISTURBANCE, Reach, Runs, jumps
from nnc.verification.faults import import_fault
from nnc.verification.flips import allow_for_flips
from nnc.verification.frameworks import Unavailable, open_framework
from nnc.verification.layers import compare_by_layer, has_integers, on_frameworks_operands
from nnc.verification.report import Comparison, Fault
from nnc.verification.trial import Trial

# A framework may round a float16 model's tensors after every layer, where nnc keeps them in float32.
_FLOAT16_TOLERANCE = 2e-2
# Frameworks approximate sigmoid and tanh to a few roundings of 1.0, however small the result.
_SIGMOID_NOISE = 4 * 2.0**-23


def beside_framework(
    graph: Graph, trial: Trial, got: Runs, expected: list[Array], reach: Reach, inside: Comparison
) -> tuple[Comparison, Fault | None, list[str]]:
    """The comparison, the import's fault if it has one, and notes. `inside` compared the code with the interpreter."""
    if graph.source and graph.source.quantized_by_nnc:
        raise Unavailable("it runs the float model, which `nnc verify` checks without --quantize")
    trial, notes = replace(trial, sigmoid_noise=_SIGMOID_NOISE, is_exact=False), []
    with step("Running the model's own framework"):
        framework = open_framework(graph)
        if framework.computes_in_float16:
            trial = replace(trial, tolerance=max(trial.tolerance, _FLOAT16_TOLERANCE), disturbance=FLOAT16_DISTURBANCE)
            reach = trial.reach(graph)
            notes.append(f"{framework.name} rounds this model to float16 between layers, so it gets more tolerance")
        if has_integers(graph):
            return *compare_by_layer(graph, framework, trial, got), notes
        results = framework.run(trial.arrays, [output.name for output in graph.outputs], len(trial.runs))
    references = [results[output.name] for output in graph.outputs]
    comparison = Comparison(framework.name, trial.compare(graph, got[-1], references, reach))
    if comparison.passed:
        return comparison, None, notes

    # A framework that cannot show its inner tensors leaves the failure unexplained.
    with step("Finding the first layer that diverges"), suppress(Unavailable):
        direct = Comparison(framework.name, trial.compare(graph, references, expected, reach))
        imported = allow_for_flips(direct, graph, trial, references, partial(on_frameworks_operands, framework, trial))
        if not imported.passed:
            fault = compare_by_layer(graph, framework, trial, got)[1] if jumps(graph) else None
            return comparison, fault or import_fault(graph, framework, trial), notes
        if inside.passed and (scope := (inside if direct.passed else imported).scope) != "end to end":
            return replace(imported, scope=scope, end_to_end=comparison.errors), None, notes
    return comparison, None, notes
