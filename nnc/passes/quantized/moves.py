"""Whatever only moves or picks elements works on the stored integers, and is dequantized afterwards."""

import numpy as np

from nnc.ir import Array, Node, Value, is_sized
from nnc.ops import ArgReduce, Broadcast, Concat, Gather, MaxPool, Pad, Reduce, Reshape, Resize, Slice, Transpose
from nnc.ops.quantizing import Grid, known_data, stored_bytes, stored_form
from nnc.ops.resampling import picks
from nnc.passes.matching import compact_or_scalar
from nnc.passes.rewrite import rewrite

MOVES = (Reshape, Transpose, Slice, Broadcast, Gather)


def picks_elements(node: Node) -> bool:
    """Whether each result is an element of the first operand, and the same one under any increasing map."""
    if isinstance(node.op, Reduce):
        return node.op.reduction in ("max", "min")
    if isinstance(node.op, Resize):
        return all(map(picks, node.inputs[2::2]))
    return isinstance(node.op, (*MOVES, MaxPool))


def picked(node: Node, stored: Value) -> Value:
    """What a node that `picks_elements` makes of other integers."""
    if not isinstance(node.op, Resize):
        return node.rebuilt(stored, *node.inputs[1:])
    for axis, indices in zip(node.op.axes, node.inputs[1::2], strict=True):
        stored = node.rebuilt(stored, Reshape(indices.shape[:1])(indices), op=Gather(axis))
    return stored


@rewrite(Reshape, Transpose, Slice, Concat)
def move_constants(node: Node) -> Value | None:
    """Quantized weights move together with their scales and zero points."""
    forms = [form for form in map(stored_form, node.inputs) if form and form[0].data is not None]
    if len(forms) < len(node.inputs) or len({grid.dtype for _, grid in forms}) > 1 or is_sized(node.op):
        return None

    def moved(arrays: list[Array]) -> Array:
        if len(arrays) == 1 and arrays[0].size == 1:
            return arrays[0].reshape(())
        (whole,) = node.op.run(list(map(np.broadcast_to, arrays, (x.type.largest_shape for x in node.inputs))))
        return compact_or_scalar(whole)

    grid = Grid(moved([grid.scale for _, grid in forms]), moved([grid.zero_point for _, grid in forms]))
    return grid.dequantize(node.op(*(stored for stored, _ in forms)))


@rewrite(*MOVES, MaxPool, Reduce, Resize)
def pick_stored(node: Node) -> Value | None:
    """pick(dequantize(x)) == dequantize(pick(x))"""
    if not picks_elements(node) or (form := stored_bytes(node.inputs[0])) is None:
        return None
    stored, grid = form
    return grid.dequantize(picked(node, stored))


@rewrite(Pad)
def pad_stored(node: Node) -> Value | None:
    """The same, for a fill that lies on the grid, as 0 always does."""
    if (form := stored_bytes(node.inputs[0])) is None or (fill := known_data(node.inputs[1])) is None:
        return None
    stored, grid = form
    stored_fill = grid.quantize(fill)
    is_on_grid = known_data(grid.dequantize(stored_fill)) == fill
    return grid.dequantize(node.rebuilt(stored, stored_fill)) if is_on_grid else None


@rewrite(Concat)
def join_stored(node: Node) -> Value | None:
    """The same, for parts on one grid."""
    forms = [form for form in map(stored_bytes, node.inputs) if form]
    if len(forms) < len(node.inputs) or not all(grid.matches(forms[0][1]) for _, grid in forms):
        return None
    return forms[0][1].dequantize(node.rebuilt(*(stored for stored, _ in forms)))


@rewrite(ArgReduce)
def find_extreme_stored(node: Node) -> Value | None:
    """argmax(dequantize(x)) == argmax(x)"""
    form = stored_bytes(node.inputs[0])
    return node.rebuilt(form[0]) if form else None
