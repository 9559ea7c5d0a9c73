"""Functions of one 8-bit tensor, worked out ahead of time for its 256 values."""

import numpy as np

from nnc import ops
from nnc.ir import FLOAT32, INT32, INT64, Array, Node, Value, most
from nnc.ops.quantizing import Grid, stored_bytes
from nnc.passes.matching import either_order, producer, scalar
from nnc.passes.quantized.sums import SUM_BITS

# How many elementwise steps one table may stand for.
_LONGEST_CHAIN = 64
# An exponential keeps at most the bits that float32 holds. A sum that would leave it fewer is taken in int64.
MOST_BITS, FEWEST_BITS = 23, 19
LONGEST_LINE = 2**15  # The rounding of more exponentials could add up to over half a step.


def looked_up(x: Value, grid: Grid) -> Value | None:
    """x on the grid, if it is elementwise steps on one 8-bit tensor and scalars. Earlier tables are absorbed."""
    tabulated = _tabulate(x, through_tables=True) or _tabulate(x, through_tables=False)
    if tabulated is None:
        return None
    source, results = tabulated
    (stored,) = ops.Quantize().run([results, grid.scale, grid.zero_point])
    return ops.reshape(ops.Lookup.of(stored)(source), x.shape)


def _tabulate(x: Value, through_tables: bool) -> tuple[Value, Array] | None:
    sources: list[Value] = []
    arrays: dict[Value, Array | None] = {}

    def evaluate(value: Value, depth: int) -> Array | None:
        if value not in arrays:
            arrays[value] = compute(value, depth)
        return arrays[value]

    def compute(value: Value, depth: int) -> Array | None:
        if value.data is not None:
            return value.data.reshape(()) if value.size == 1 else None
        if value.dtype in ops.BYTES and not (through_tables and producer(value, ops.Lookup)):
            sources.append(value)
            return ops.Lookup.operands(value.dtype)
        if not depth or (node := producer(value, ops.Pointwise)) is None:
            return None
        operands = [array for operand in node.inputs if (array := evaluate(operand, depth - 1)) is not None]
        return node.op.run(operands)[0] if len(operands) == len(node.inputs) else None

    results = evaluate(x, _LONGEST_CHAIN)
    return (sources[0], results) if results is not None and len(sources) == 1 else None


def softmax(node: Node, grid: Grid) -> Value | None:
    """The exponentials come from a table and are summed exactly, which leaves one float division for each line."""
    assert isinstance(node.op, ops.Softmax)
    logits, factor = _without_factor(node.inputs[0])
    if (
        node.op.log
        or (length := most(logits.shape[node.op.axis])) > LONGEST_LINE
        or (form := stored_bytes(logits)) is None
    ):
        return None
    x, axes = form[0], (node.op.axis,)
    room = SUM_BITS - (length - 1).bit_length()
    bits, sum_type = (min(room, MOST_BITS), INT32) if room >= FEWEST_BITS else (MOST_BITS, INT64)
    table = np.rint(np.exp(-float(form[1].scale) * factor * np.arange(256)) * 2**bits).astype(INT32)
    below_peak = ops.Sub(ops.Cast(INT32)(ops.Reduce("max", axes)(x)), ops.Cast(INT32)(x))
    powers = ops.Gather(0)(table, below_peak)
    total = ops.Reduce("sum", axes)(powers if sum_type == INT32 else ops.Cast(sum_type)(powers))
    return ops.Requantize()(powers, ops.Div(1 / grid.scale, ops.Cast(FLOAT32)(total)), grid.zero_point)


def _without_factor(logits: Value) -> tuple[Value, float]:
    if scaling := producer(logits, ops.Mul):
        for x, other in either_order(scaling):
            if (factor := scalar(other)) is not None and 0 <= factor < np.inf and x.shape == logits.shape:
                return x, factor
    return logits, 1.0
