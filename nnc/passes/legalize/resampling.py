"""The resize kernel takes float32 or integers and constant tables, for one axis or for two adjacent ones."""

from nnc.ir import FLOAT32, INT32, Node, Value
from nnc.ops import Cast, Gather, Mul, Reduce, Resize, reshape, squeeze
from nnc.passes.matching import has_constant_parameters
from nnc.passes.rewrite import rewrite


@rewrite(Resize)
def gather_and_blend(node: Node) -> Value | None:
    """Along each axis, resize(x) == sum(x[indices] * weights) over the taps."""
    assert isinstance(node.op, Resize)
    x, *tables = node.inputs
    if tables and node.output.dtype in (FLOAT32, INT32) and has_constant_parameters(node):
        return None
    if x.dtype != node.output.dtype:
        x = Cast(node.output.dtype)(x)
    for axis, indices, weights in zip(node.op.axes, tables[::2], tables[1::2], strict=True):
        spread = reshape(weights, weights.shape + (1,) * (x.rank - axis - 1))
        x = squeeze(Reduce("sum", (axis + 1,))(Mul(Gather(axis)(x, indices), spread)), [axis + 1])
    return x


@rewrite(Resize)
def resize_in_turns(node: Node) -> Value | None:
    """resize(x, a + b) == resize(resize(x, a), b)"""
    assert isinstance(node.op, Resize)
    (x, *tables), axes = node.inputs, node.op.axes
    first = 2 if axes[1:2] == (axes[0] + 1,) else 1
    if first == len(axes):
        return None
    return Resize(axes[first:])(Resize(axes[:first])(x, *tables[: 2 * first]), *tables[2 * first :])


RULES = [gather_and_blend, resize_in_turns]
