"""The quantization of a graph's inputs and outputs, which its caller needs to make sense of their integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnc.ir import Graph, Node, Quantization, Value
from nnc.ops import Dequantize, Quantize, Reshape, Transpose
from nnc.ops.quantizing import Grid


def label_ports(graph: Graph, declared: Sequence[Quantization | None]) -> None:
    """`declared` covers the inputs and then the outputs. Where a format declares nothing, the operators tell."""
    implied = [_read_as(value) for value in graph.inputs] + [_written_as(value) for _, value in graph.results]
    for port, stated, found in zip(graph.inputs + graph.outputs, declared, implied, strict=True):
        port.type = replace(port.type, quantization=stated or found)


def _read_as(value: Value) -> Quantization | None:
    readings = {
        stated_by(user) if isinstance(user.op, Dequantize) and user.inputs[0] is value else None for user in value.users
    }
    return readings.pop() if len(readings) == 1 else None


def _written_as(value: Value) -> Quantization | None:
    node = value.producer
    if node and isinstance(node.op, Reshape | Transpose):
        before = _written_as(node.inputs[0])
        return before if before and before.axis is None else None
    return stated_by(node) if node and isinstance(node.op, Quantize) else None


def stated_by(node: Node) -> Quantization | None:
    """That of a Quantize or a Dequantize, if it is constant and varies along at most one axis."""
    if (grid := Grid.known(*node.inputs[1:])) is None:
        return None
    scale, zero_point = np.broadcast_arrays(grid.scale, grid.zero_point)
    axes = [axis + node.output.rank - scale.ndim for axis, extent in enumerate(scale.shape) if extent != 1]
    if len(axes) > 1 or not np.isfinite(scale).all():
        return None
    return Quantization(tuple(scale.ravel().tolist()), tuple(zero_point.ravel().tolist()), axes[0] if axes else None)
