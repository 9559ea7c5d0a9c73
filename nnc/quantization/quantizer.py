"""The steps of post-training quantization."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import inf
from numbers import Real

from nnc.errors import Error, unknown_name
from nnc.ir import Graph, Output
from nnc.passes import fold_layers
from nnc.passes.quantized import float_layers, is_quantized
from nnc.progress import step
from nnc.quantization.calibration import CalibrationData, read_samples
from nnc.quantization.errors import LayerError, layer_errors
from nnc.quantization.search import Search, spread

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Quantized:
    """A quantized graph, and its errors on the calibration samples."""

    graph: Graph
    layers: tuple[LayerError, ...]
    outputs: Mapping[str, float]  # The error of each one's worst part.
    float_layers: tuple[str, ...]
    samples: int
    max_error: float
    worst_parts: Mapping[str, str]  # An index into each output, or "" for all of it.
    kept_in_float: tuple[str, ...]  # The layers that nnc left alone to meet `max_error`.


def quantize_graph(
    graph: Graph, calibration: CalibrationData, keep_float: Iterable[str], max_error: float
) -> Quantized:
    if is_quantized(graph):
        raise Error("the model is already quantized", "leave out --quantize, or start from the float model")
    if not isinstance(max_error, Real) or not 0 < max_error < inf:
        raise Error(f"the largest error allowed must be a number above 0, not {max_error!r}", "0.05 is 5%")
    max_error = float(max_error)
    samples = read_samples(calibration, graph.inputs)
    original, graph = graph, fold_layers(graph)
    named = _kept_layers(graph, keep_float)
    outcome = Search(graph, samples, named).within(max_error)
    best, errors = outcome.attempt, outcome.errors
    with step("Measuring the error of each layer"):
        layers = layer_errors(graph, best.plan, best.rounding, best.counterparts, spread(samples))
    if outcome.kept:
        names = ", ".join(map(repr, outcome.kept))
        _log.warning("kept in float, so that every part of an output is within %g%%: %s", max_error * 100, names)
    outputs = {name: worst.error for name, worst in errors.items()}
    parts = {name: worst.part for name, worst in errors.items()}
    best.graph.before_quantization = original
    best.graph.quantization_record = {
        "type": "int8",
        "samples": len(samples),
        "max_error": max_error,
        "errors": outputs,
        "worst_parts": parts,
        "kept_in_float": [*sorted(named), *outcome.kept],
    }
    return Quantized(
        graph=best.graph,
        layers=layers,
        outputs=outputs,
        float_layers=tuple(float_layers(best.graph)),
        samples=len(samples),
        max_error=max_error,
        worst_parts=parts,
        kept_in_float=outcome.kept,
    )


def _kept_layers(graph: Graph, patterns: Iterable[str]) -> set[str]:
    names = dict.fromkeys(node.name for node in graph.nodes if not isinstance(node.op, Output))
    kept: set[str] = set()
    for pattern in patterns:
        if not (found := {pattern} & names.keys() or {name for name in names if fnmatchcase(name, pattern)}):
            raise unknown_name("layer", pattern, names)
        kept |= found
    return kept
