"""The float graph with Quantize and Dequantize around its integer layers, as an importer would give it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnc.errors import Error
from nnc.ir import FLOAT32, INT32, Array, Graph, Node, Output, Quantization, Value
from nnc.ops.quantizing import Grid, known_data
from nnc.quantization.plan import Plan, is_filter

_LARGEST_WEIGHT = 127
_LARGEST_BIAS = 2**29  # It leaves the products room in int32.


@dataclass(frozen=True)
class Rounding:
    """What replaces the operands of integer layers."""

    grids: Mapping[Value, Grid]
    parameters: Mapping[Node, tuple[Value, Value]]

    @staticmethod
    def of(plan: Plan, grids: Mapping[Value, Grid], means: Mapping[Value, Array]) -> "Rounding":
        filters = (node for node in plan.layers if is_filter(node))
        return Rounding(grids, {n: _parameters(n, grids[n.inputs[0]], means[n.inputs[0]]) for n in filters})

    def rounded(self, original: Value, value: Value) -> Value:
        if (grid := self.grids.get(original)) is None:
            return value
        stored = grid.quantize(value)
        real = grid.dequantize(stored)
        assert stored.producer and real.producer
        stored.producer.name = real.producer.name = original.producer.name if original.producer else original.name
        return real

    def applied(self, node: Node, operands: list[Value]) -> tuple[Value, ...]:
        if node in self.parameters:
            operands = [operands[0], *self.parameters[node]]
        return node.op.apply(*operands, name=node.name)


def rebuild(graph: Graph, plan: Plan, rounding: Rounding) -> dict[Value, Value]:
    """Each tensor's counterpart. A float layer that reads another float layer sees no rounding."""
    exact = {value: value for value in graph.arguments}
    rounded = {value: rounding.rounded(value, value) for value in graph.arguments}
    for node in (node for node in graph.nodes if not isinstance(node.op, Output)):
        operands = [(rounded if node in plan.layers else exact).get(x, x) for x in node.inputs]
        for original, result in zip(node.outputs, rounding.applied(node, operands), strict=True):
            result.name = original.name
            rounded[original] = rounding.rounded(original, result)
            exact[original] = rounded[original] if node in plan.layers else result
    return exact


def _parameters(node: Node, grid: Grid, mean: Array) -> tuple[Value, Value]:
    """Symmetric weights with a scale for each filter, and a bias that cancels the mean of their rounding errors."""
    weights, bias = (np.asarray(value.data) for value in node.inputs[1:])
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        raise Error(f"the weights of {node.name!r} hold an infinity or a NaN", "name the layer with --keep-float")
    largest = np.abs(weights).reshape(len(weights), -1).max(axis=1).astype(np.float64)
    scales = np.maximum(largest / _LARGEST_WEIGHT, np.abs(bias) / (float(grid.scale) * _LARGEST_BIAS))
    scales = np.maximum(scales, np.finfo(FLOAT32).tiny / min(float(grid.scale), 1))
    filters = Grid.of(Quantization(tuple(scales), (0,) * len(scales), 0), np.dtype(np.int8), weights.ndim)
    real_weights = filters.dequantize(filters.quantize(weights))

    (drift,) = node.op.run([mean, known_data(real_weights) - weights, np.zeros_like(bias)])
    corrected = bias - drift.reshape(-1, len(bias)).mean(axis=0)
    sums = Grid(grid.scale * filters.scale.reshape(-1), np.zeros((), INT32))
    return real_weights, sums.dequantize(sums.quantize(corrected))
