"""Computing a layer's quantized result without its real one."""

import numpy as np

from nnc import ops
from nnc.ir import Node, Value, topological_order
from nnc.ops.quantizing import Grid, known_data, stored_form
from nnc.passes.matching import either_order, producer, scalar
from nnc.passes.quantized.moves import picked, picks_elements
from nnc.passes.quantized.sums import rounded
from nnc.passes.quantized.tables import looked_up, softmax
from nnc.passes.quantized.terms import as_sum
from nnc.passes.rewrite import rewrite

# How many moves and clamps may lie between a layer and its Quantize.
_DEPTH = 24


@rewrite(ops.Quantize)
def quantize_in_integers(node: Node) -> Value | None:
    x, scale, zero_point = node.inputs
    grid = Grid.known(scale, zero_point)
    return _on_grid(x, grid, _DEPTH) if grid and grid.is_uniform else None


def _on_grid(x: Value, grid: Grid, depth: int) -> Value | None:
    """Quantize(x), or None if it takes float arithmetic."""
    if (form := stored_form(x)) and form[1].matches(grid):
        return form[0]
    if (data := known_data(x)) is not None:
        return grid.quantize(data)
    if (node := x.producer) is None or len(node.outputs) > 1 or grid.dtype not in ops.BYTES or not depth:
        return None
    if (result := _computed(node, grid, depth - 1)) is None:
        return None
    for new in topological_order([result], known=lambda other: bool(form or other.name or other.outputs[0].users)):
        new.name = node.name
    return ops.broadcast_to(result, x.shape)  # A constant that repeats itself may have shrunk.


def _computed(node: Node, grid: Grid, depth: int) -> Value | None:
    """Quantizing keeps the order of values, so it can come before whatever picks, pads, joins or clamps them."""
    if picks_elements(node):
        stored = _on_grid(node.inputs[0], grid, depth)
        return stored and picked(node, stored)
    if isinstance(node.op, ops.Concat | ops.Pad):
        parts = [_on_grid(part, grid, depth) for part in node.inputs]
        if not any(part and part.data is None for part in parts):
            return None
        return node.rebuilt(*(part or grid.quantize(real) for part, real in zip(parts, node.inputs, strict=True)))
    if node.op in (ops.Max, ops.Min):
        return _clamped(node, grid, depth)
    if isinstance(node.op, ops.Softmax):
        return softmax(node, grid)
    total = as_sum(node.output)
    is_rescaling = total is not None and total.only_term is not None  # That is cheaper than a table.
    if not is_rescaling and (table := looked_up(node.output, grid)):
        return table
    return rounded(total, grid) if total else None


def _clamped(node: Node, grid: Grid, depth: int) -> Value | None:
    operands = {real: stored for real in node.inputs if (stored := _on_grid(real, grid, depth))}
    if len(operands) < len(set(node.inputs)):
        return None
    limits = np.iinfo(grid.dtype)
    for x, bound in either_order(node):
        if scalar(operands[bound]) == (limits.min if node.op == ops.Max else limits.max):
            return operands[x]  # Saturation has done it.
        if producer(operands[x], ops.Lookup) and (table := looked_up(node.output, grid)):
            return table
    return node.rebuilt(*(operands[real] for real in node.inputs))
