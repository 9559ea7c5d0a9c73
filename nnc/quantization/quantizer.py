"""The steps of post-training quantization."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from nnc.errors import Error, unknown_name
from nnc.ir import Array, Graph, Output, Value, divide_up
from nnc.passes import fold_layers, lower_to_integers
from nnc.passes.quantized import float_layers, is_quantized
from nnc.progress import step
from nnc.quantization.calibration import CalibrationData, read_samples
from nnc.quantization.errors import LayerError, layer_errors, output_errors
from nnc.quantization.layers import Rounding, rebuild
from nnc.quantization.plan import Plan, make_plan
from nnc.quantization.statistics import calibrate

_MOST_REPORTED_SAMPLES = 8
MAX_ERROR = 0.1


@dataclass(frozen=True)
class Quantized:
    """A quantized graph, and its errors on a few of the calibration samples."""

    graph: Graph
    layers: tuple[LayerError, ...]
    outputs: Mapping[str, float]  # Each one's error, measured like a layer's.
    float_layers: tuple[str, ...]
    samples: int
    max_error: float


def quantize_graph(
    graph: Graph, calibration: CalibrationData, keep_float: Iterable[str], max_error: float
) -> Quantized:
    if is_quantized(graph):
        raise Error("the model is already quantized", "leave out --quantize, or start from the float model")
    samples = read_samples(calibration, graph.inputs)
    with step("Calibrating"):
        graph = fold_layers(graph)
        plan = make_plan(graph, _kept_layers(graph, keep_float))
        if not plan.layers:
            raise Error(
                "no convolution or dense layer with constant weights is left to quantize", "leave out --quantize"
            )
        choices, means = calibrate(graph, plan, samples)
        few = samples[:: divide_up(len(samples), _MOST_REPORTED_SAMPLES)]
        attempts = (_attempt(graph, plan, Rounding.of(plan, grids, means), few) for grids in choices)
        best = min(attempts, key=lambda attempt: sum(attempt.errors.values()))
    with step("Measuring the error of each layer"):
        layers = layer_errors(graph, plan, best.rounding, best.counterparts, few)
    if (worst := max(best.errors.values())) > max_error:
        raise Error(f"int8 changes an output by {worst:.0%}", "name layers with --keep-float, or raise --max-error")
    return Quantized(best.graph, layers, best.errors, tuple(float_layers(best.graph)), len(samples), max_error)


class _Attempt(NamedTuple):
    rounding: Rounding
    counterparts: dict[Value, Value]
    graph: Graph
    errors: dict[str, float]


def _attempt(graph: Graph, plan: Plan, rounding: Rounding, samples: Sequence[list[Array]]) -> _Attempt:
    new = rebuild(graph, plan, rounding)
    results = [(name, new.get(value, value)) for name, value in graph.results]
    state = [variable._replace(end=new.get(variable.end, variable.end)) for variable in graph.state]
    source = graph.source and replace(graph.source, quantized_by_nnc=True)
    quantized = lower_to_integers(Graph(graph.inputs, results, source, state))
    errors = {name: part.error for name, part in output_errors(graph, quantized, samples).items()}
    return _Attempt(rounding, new, quantized, errors)


def _kept_layers(graph: Graph, patterns: Iterable[str]) -> set[str]:
    names = dict.fromkeys(node.name for node in graph.nodes if not isinstance(node.op, Output))
    kept: set[str] = set()
    for pattern in patterns:
        if not (found := {pattern} & names.keys() or {name for name in names if fnmatchcase(name, pattern)}):
            raise unknown_name("layer", pattern, names)
        kept |= found
    return kept
