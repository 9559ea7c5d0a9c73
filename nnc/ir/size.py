"""A graph's constants: how large they are, for the bounds in `limits`, and which are tied."""

from collections.abc import Hashable
from contextlib import AbstractContextManager

import numpy as np

from nnc.ir import limits
from nnc.ir.graph import Graph, all_nodes
from nnc.ir.node import Value
from nnc.ir.types import Array

_BYTES_PER_NODE = 4000
_FEWEST_TIED_ELEMENTS = 1024
_SAMPLES = 61


def constant_bytes(graph: Graph) -> int:
    """With broadcasts written out, and equal views counted once."""
    arrays = (value.data for node in all_nodes(graph) for value in node.inputs if value.data is not None)
    return sum({(x.ctypes.data, x.shape, x.strides): x.nbytes for x in arrays}.values())


def bounded_by(graph: Graph) -> AbstractContextManager[None]:
    """Bounds work on a graph as that on a file is bounded."""
    weights = {value for node in all_nodes(graph) for value in node.inputs if value.data is not None}
    return limits.bounded(sum(x.type.nbytes for x in weights) + _BYTES_PER_NODE * sum(1 for _ in all_nodes(graph)))


class Ties:
    """The large constants whose elements several nodes read. Axes of 1 do not count. Holds for copies too."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph  # Keeps the arrays, and so their ids.
        self._groups: dict[int, int] = {}
        firsts: dict[Hashable, Array] = {}
        for value in dict.fromkeys(value for node in graph.nodes for value in node.inputs):
            if (data := value.data) is not None and data.size >= _FEWEST_TIED_ELEMENTS:
                key = (data.dtype, data.squeeze().shape, data.flat[:: data.size // _SAMPLES].tobytes())
                is_new, first = key not in firsts, firsts.setdefault(key, data)
                if not value.sole_user if is_new else np.array_equal(_bits(first), _bits(data)):
                    self._groups[id(first)] = self._groups[id(data)] = id(first)

    def group(self, value: Value) -> int | None:
        """The same for constants that are tied to each other, and None for all others."""
        return self._groups.get(id(value.data))


def _bits(array: Array) -> Array:
    """As numbers, 0.0 would equal -0.0, and NaN nothing."""
    return array.squeeze().view(f"u{array.itemsize}")
