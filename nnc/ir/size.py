"""How large a graph is, for the bounds in `limits`."""

from contextlib import AbstractContextManager

from nnc.ir import limits
from nnc.ir.graph import Graph
from nnc.ir.nested import all_nodes

_BYTES_PER_NODE = 4000


def constant_bytes(graph: Graph) -> int:
    """With broadcasts written out, and equal views counted once."""
    arrays = (value.data for node in all_nodes(graph) for value in node.inputs if value.data is not None)
    return sum({(x.ctypes.data, x.shape, x.strides): x.nbytes for x in arrays}.values())


def bounded_by(graph: Graph) -> AbstractContextManager[None]:
    """Bounds work on a graph as that on a file is bounded."""
    weights = {value for node in all_nodes(graph) for value in node.inputs if value.data is not None}
    return limits.bounded(sum(x.type.nbytes for x in weights) + _BYTES_PER_NODE * sum(1 for _ in all_nodes(graph)))
