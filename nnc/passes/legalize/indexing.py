"""Operators that reach elements through indices.

The resize kernel takes float32 or integers, for one axis or for two adjacent ones.
"""

from nnc.ir import FLOAT32, INT32, Node, Value
from nnc.ops import Cast, Equal, Gather, Mul, Reduce, Resize, Where, arange, reshape, squeeze
from nnc.ops.control import PutRow
from nnc.passes.rewrite import rewrite


@rewrite(Resize)
def gather_and_blend(node: Node, op: Resize) -> Value | None:
    """Along each axis, resize(x) == sum(x[indices] * weights) over the taps."""
    x, *tables = node.inputs
    if tables and node.output.dtype in (FLOAT32, INT32):
        return None
    if x.dtype != node.output.dtype:
        x = Cast(node.output.dtype)(x)
    for axis, indices, weights in zip(op.axes, tables[::2], tables[1::2], strict=True):
        spread = reshape(weights, weights.shape + (1,) * (x.rank - axis - 1))
        x = squeeze(Reduce("sum", (axis + 1,))(Mul(Gather(axis)(x, indices), spread)), [axis + 1])
    return x


@rewrite(Resize)
def resize_in_turns(node: Node, op: Resize) -> Value | None:
    """resize(x, a + b) == resize(resize(x, a), b)"""
    (x, *tables), axes = node.inputs, op.axes
    first = 2 if axes[1:2] == (axes[0] + 1,) else 1
    if first == len(axes):
        return None
    return Resize(axes[first:])(Resize(axes[:first])(x, *tables[: 2 * first]), *tables[2 * first :])


@rewrite(PutRow)
def put_row_by_selection(node: Node) -> Value:
    """For a row that no loop could collect in place. The gather checks the index."""
    x, index, row = node.inputs
    places = arange(x.shape[0], INT32)
    return Where(Equal(reshape(places, places.shape + (1,) * row.rank), Gather(0)(places, index)), row, x)
