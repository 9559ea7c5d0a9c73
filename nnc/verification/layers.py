"""The interpreter beside the framework, one layer at a time.

Runtimes round differently, and a step's difference in one layer grows in the next. So each layer gets the framework's
own operands, where a wrong import still stands out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nnc.ir import Array, Graph, Node, Output, Value
from nnc.ops import Dequantize, Requantize
from nnc.passes.quantized import DRIFT, float_layers, is_quantized
from nnc.sensitivity import Runs, cut
from nnc.verification.frameworks import Framework
from nnc.verification.measure import closest_to_failing, difference, difference_in_steps
from nnc.verification.report import Comparison, Difference, Fault
from nnc.verification.trial import Trial

# Two steps of 8 bits, as a share of their range.
_ROUNDING = 2 / 255


def has_integers(graph: Graph) -> bool:
    """Whether tensors or weights are quantized, so that the framework rounds in ways of its own."""
    return is_quantized(graph) or any(isinstance(node.op, Dequantize) for node in graph.nodes)


def compare_by_layer(graph: Graph, framework: Framework, trial: Trial, got: Runs) -> tuple[Comparison, Fault | None]:
    """The comparison holds the outputs, and the tensor before them that comes closest to failing."""
    if has_integers(graph):  # The framework does not show its state, whose steps would add up.
        trial = replace(trial, runs=trial.runs[:1])
    outputs = [output.name for output in graph.outputs]
    runs = _tensors(graph, framework, trial, outputs)
    found = {each.name: (node, each) for node, each in _differences(graph, runs, trial)}
    worst = closest_to_failing(each for name, (_, each) in found.items() if name not in outputs)
    faults = (Fault("import", node.name, node.op.kind, each) for node, each in found.values() if not each.passed)
    results = zip(outputs, got[len(runs) - 1], strict=True)
    figures = {name: difference(name, array, runs[-1][name], 0).error for name, array in results}
    rows = (*(found[name][1] for name in outputs), *worst)
    return Comparison(framework.name, rows, "layer by layer", figures), next(faults, None)


def on_frameworks_operands(framework: Framework, trial: Trial, graph: Graph) -> Runs:
    """The outputs of a part of the model, each computed from the last tensors before it that the framework has."""
    fed, trial = _feed(graph, _tensors(graph, framework, trial, []), trial)
    return trial.interpreted(cut(graph, fed, graph.outputs))


def _tensors(graph: Graph, framework: Framework, trial: Trial, outputs: list[str]) -> list[dict[str, Array]]:
    """All that the framework shows, in each run."""
    named = [value.name for node in graph.nodes for value in node.outputs if value.name in framework.tensors]
    return [framework.run(trial.arrays, [*named, *outputs], count + 1) for count in range(len(trial.runs))]


def _feed(graph: Graph, runs: list[dict[str, Array]], trial: Trial) -> tuple[list[Value], Trial]:
    """The values that the framework's tensors can stand for, and a trial that has those as further inputs."""
    known = runs[-1]
    fed = [y for y in _layers(graph, known) if (y.shape, y.dtype) == (known[y.name].shape, known[y.name].dtype)]
    return fed, replace(trial, runs=[[*trial.arrays, *(run[y.name] for y in fed)] for run in runs])


def _differences(graph: Graph, runs: list[dict[str, Array]], trial: Trial) -> Iterator[tuple[Node, Difference]]:
    references, outputs = runs[-1], {output.name for output in graph.outputs}
    layers = _layers(graph, references)
    fed, trial = _feed(graph, runs, trial)
    part = cut(graph, fed, [], list(layers))
    # The framework may use integers where nnc uses float: on quantized weights, or between quantized tensors.
    inexact = set(float_layers(graph)) & {node.name for node in graph.nodes if isinstance(node.op, Dequantize)}
    reach, in_steps = trial.reach(part), has_integers(graph)
    for k, ((value, node), got) in enumerate(zip(layers.items(), trial.interpreted(part)[-1], strict=True)):
        reference, drift = references[value.name], DRIFT * (node.name in inexact)
        if value.name not in outputs and _overflows_frameworks(node):
            continue
        if in_steps and value.dtype.kind in "iu" and value.dtype.itemsize <= 2:
            yield node, difference_in_steps(value.name, got, reference, max(_ROUNDING, drift))
        elif drift:
            yield node, replace(trial, tolerance=max(trial.tolerance, drift)).measure_whole(value, got, reference)
        else:
            yield node, trial.measure(value, got, reference, reach, k)


def _layers(graph: Graph, references: Mapping[str, Array]) -> dict[Value, Node]:
    """The first tensor under each of the framework's names, leaving out any that nnc has widened."""
    pending, layers = dict(references), {}
    for node in graph.nodes:
        for value in node.outputs:
            if value.name in pending and (isinstance(node.op, Output) or pending[value.name].dtype == value.dtype):
                del pending[value.name]
                layers[value] = node
    return layers


def _overflows_frameworks(node: Node) -> bool:
    """A tensor that was always 0 in training has a scale next to 0, and a multiplier that fixed point cannot hold."""
    multiplier = node.inputs[1].data if isinstance(node.op, Requantize) else None
    return multiplier is not None and bool(multiplier.min() > 2**31)
