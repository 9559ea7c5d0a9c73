"""A quantized model beside its framework.

Runtimes round differently, and a step's difference in one layer grows in the next. So each layer gets the framework's
own operands, where a wrong import still stands out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from nnc.ir import Array, Graph, Node, Output, Value
from nnc.ops import Dequantize, Requantize
from nnc.passes.quantized import DRIFT, float_layers
from nnc.verification.frameworks import Framework
from nnc.verification.measure import difference_in_steps
from nnc.verification.report import Comparison, Difference, Fault
from nnc.verification.trial import Trial

# Two steps of 8 bits, as a share of their range.
_ROUNDING = 2 / 255


def compare_by_layer(graph: Graph, framework: Framework, trial: Trial) -> tuple[Comparison, Fault | None]:
    """The comparison holds the outputs, and the tensor before them that comes closest to failing."""
    outputs = [output.name for output in graph.outputs]
    named = [value.name for node in graph.nodes for value in node.outputs if value.name in framework.tensors]
    references = framework.run(trial.arrays, [*named, *outputs])
    found = {each.name: (node, each) for node, each in _differences(graph, references, trial)}
    inner = [each for name, (_, each) in found.items() if name not in outputs]
    worst = sorted(inner, key=lambda each: each.error / (each.tolerance or np.finfo(np.float32).tiny))[-1:]
    faults = (Fault("import", node.name, node.op.kind, each) for node, each in found.values() if not each.passed)
    return Comparison(framework.name, (*(found[name][1] for name in outputs), *worst)), next(faults, None)


def _differences(graph: Graph, references: Mapping[str, Array], trial: Trial) -> Iterator[tuple[Node, Difference]]:
    """The framework may use integers where nnc uses float: on quantized weights, or between quantized tensors."""
    inexact = set(float_layers(graph)) & {node.name for node in graph.nodes if isinstance(node.op, Dequantize)}
    start = [*trial.arrays, *(variable.initial for variable in graph.state)]
    live: dict[Value, Array] = dict(zip(graph.arguments, start, strict=True))
    pending, outputs = dict(references), {output.name for output in graph.outputs}
    for node in graph.nodes:
        results = node.op.run([live[value] if value.data is None else value.data for value in node.inputs])
        for value, array in zip(node.outputs, results, strict=True):
            live[value] = array
            is_widened = (
                not isinstance(node.op, Output) and value.name in pending and pending[value.name].dtype != array.dtype
            )
            if not is_widened and (reference := pending.pop(value.name, None)) is not None:
                if value.name in outputs or not _overflows_frameworks(node):
                    yield node, _measure(value, array, reference, trial, DRIFT * (node.name in inexact))
                live[value] = reference if reference.shape == array.shape else array


def _overflows_frameworks(node: Node) -> bool:
    """A tensor that was always 0 in training has a scale next to 0, and a multiplier that fixed point cannot hold."""
    multiplier = node.inputs[1].data if isinstance(node.op, Requantize) else None
    return multiplier is not None and bool(multiplier.min() > 2**31)


def _measure(value: Value, got: Array, reference: Array, trial: Trial, drift: float) -> Difference:
    if value.dtype.kind in "iu" and value.dtype.itemsize <= 2:
        return difference_in_steps(value.name, got, reference, max(_ROUNDING, drift))
    return replace(trial, tolerance=max(trial.tolerance, drift)).measure(value, got, reference)
