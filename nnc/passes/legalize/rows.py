"""A row that no loop could collect in place."""

import numpy as np

from nnc import ops
from nnc.ir import Node, Value, limits
from nnc.ops.control import PutRow
from nnc.passes.rewrite import rewrite


@rewrite(PutRow)
def put_row_by_selection(node: Node) -> Value:
    """The gather checks the index."""
    x, index, row = node.inputs
    places = limits.arange(x.shape[0], np.int32)
    return ops.Where(ops.Equal(places.reshape(-1, *(1,) * row.rank), ops.Gather(0)(places, index)), row, x)


RULES = [put_row_by_selection]
