"""How far quantization moves each layer's result, and each output."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnc.interpreter import Interpreter
from nnc.ir import Array, Graph, Value
from nnc.passes.quantized import fold_dequantized_constants
from nnc.quantization.layers import Rounding
from nnc.quantization.parts import PartError, worst_part
from nnc.quantization.plan import Plan


@dataclass(frozen=True)
class LayerError:
    """Both errors are root mean squares, over that of the float layer's result."""

    name: str
    operator: str
    own: float  # From its own weights and operands, with every earlier layer in float. `keep_float` removes it.
    accumulated: float  # With every earlier layer quantized too.


def layer_errors(
    graph: Graph, plan: Plan, rounding: Rounding, counterparts: dict[Value, Value], samples: Sequence[list[Array]]
) -> tuple[LayerError, ...]:
    """One graph computes each layer three times: in float, quantized alone, and quantized with the rest."""
    layers = [node for node in graph.nodes if node in plan.layers and any(x in rounding.grids for x in node.inputs)]
    probes: list[Value] = []
    for node in layers:
        (alone,) = rounding.applied(node, [rounding.rounded(x, x) for x in node.inputs])
        probes += [node.output, alone, counterparts[node.output]]
    probe = Graph(graph.inputs, [(str(k), value) for k, value in enumerate(probes)], state=graph.state)
    interpreter = Interpreter(fold_dequantized_constants(probe))
    squares = np.zeros((len(layers), 3))
    for sample in samples:
        results = interpreter.run(sample)
        squares += [_squares(*results[k : k + 3]) for k in range(0, len(results), 3)]
    rows = zip(layers, map(_relative, squares), strict=True)
    return tuple(LayerError(node.name, node.op.kind, *errors) for node, errors in rows)


def output_errors(graph: Graph, quantized: Graph, samples: Sequence[list[Array]]) -> dict[str, PartError]:
    """The worst part of each output. The samples are consecutive runs."""
    return compare_runs(graph, run_samples(graph, samples), run_samples(quantized, samples))


def run_samples(graph: Graph, samples: Sequence[list[Array]]) -> list[list[Array]]:
    return list(map(Interpreter(graph).run, samples))


def compare_runs(graph: Graph, exact: Sequence[list[Array]], rounded: Sequence[list[Array]]) -> dict[str, PartError]:
    """`exact` holds the outputs of the float `graph` for each sample."""
    columns = zip(graph.outputs, zip(*exact, strict=True), zip(*rounded, strict=True), strict=True)
    return {output.name: worst_part(output, references, results) for output, references, results in columns}


def _squares(reference: Array, *others: Array) -> list[float]:
    wide = reference.astype(np.float64)
    return [float(np.square(array).sum()) for array in (wide, *(other - wide for other in others))]


def _relative(squares: Array) -> list[float]:
    return [float(np.sqrt(error / squares[0])) if squares[0] else float(error > 0) for error in squares[1:]]
