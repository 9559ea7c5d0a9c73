"""Fold padding into the windows that read it, and cropping into the windows that write it."""

from dataclasses import replace

from nnc import ops
from nnc.ir import Graph, Node, Value, is_sized, least, most
from nnc.ops.window import add_pads
from nnc.passes.matching import Number, X, is_op, producer
from nnc.passes.rewrite import Declined, apply_rules, rewrite

# How many layers back a proof of non-negativity may look.
_PROOF_DEPTH = 4


def fold_padding(graph: Graph) -> Graph:
    return apply_rules(graph, [fold_pad_into_window, fold_crop_into_conv])


@rewrite(is_op(ops.Conv, ops.IntegerConv, ops.Pool)(is_op(ops.Pad, op="padding")(X, Number("fill"))))
def fold_pad_into_window(
    node: Node, op: ops.Conv | ops.IntegerConv | ops.Pool, padding: ops.Pad, x: Value, fill: float
) -> Value | Declined | None:
    """op(pad(x)) == op(x) with more padding in its window, if the fill acts as the window's own padding does."""
    batch, *pads, channels = padding.pads
    if batch != (0, 0) or channels != (0, 0):
        return None
    op = replace(op, window=replace(op.window, pads=add_pads(op.window.pads, tuple(pads))))
    if isinstance(op, ops.AveragePool):
        op = replace(op, counted_pads=add_pads(op.counted_pads, tuple(pads)) if op.counted_pads else tuple(pads))
    zero = op.input_zero if isinstance(op, ops.IntegerConv) else op.zero_point if isinstance(op, ops.SumPool) else 0
    if isinstance(op, ops.MaxPool):
        if fill != ops.lowest(x.dtype) and not (fill == 0 and _is_non_negative(x) and always_meets(op.window, x)):
            return Declined(f"its fill of {fill:g} could be a window's maximum")
    elif fill != zero:
        return Declined(f"its fill of {fill:g} differs from the window's own")
    return node.rebuilt(x, *node.inputs[1:], op=op)


@rewrite(is_op(ops.Slice)(is_op(ops.Conv, node="conv", op="whole", sole_user=True)))
def fold_crop_into_conv(node: Node, op: ops.Slice, conv: Node, whole: ops.Conv) -> Value | None:
    """Dropping the outputs at the border of a convolution is padding its input less."""
    window = whole.window
    axes = zip(op.spans[1:-1], conv.output.shape[1:-1], window.strides, strict=True)
    pads = add_pads(window.pads, tuple((-kept.start * step, (kept.last + 1 - n) * step) for kept, n, step in axes))
    if any(kept.step != 1 for kept in op.spans) or any(least(n) < 0 for pair in pads for n in pair):
        return None
    cropped = conv.rebuilt(*conv.inputs, op=replace(whole, window=replace(window, pads=pads)))
    return cropped if cropped.shape == node.output.shape else None


def always_meets(window: ops.Window, x: Value) -> bool:
    """Whether no position of the window covers only padding."""
    if is_sized(x.shape[1:-1], window):  # Every position then reaches the input, and cannot step over it.
        axes = zip(x.shape[1:-1], window.pads, window.spans, window.dilations, strict=True)
        return all(max(map(most, pads)) < span and least(n) >= dilation for n, pads, span, dilation in axes)
    return all(counts.all() for counts in ops.AveragePool(window).counts(x.shape[1:-1]))


def _is_non_negative(value: Value, depth: int = _PROOF_DEPTH) -> bool:
    if value.data is not None:
        return bool((value.data >= 0).all())
    if depth and (node := producer(value, ops.Max, ops.Min)):
        return (any if node.op == ops.Max else all)(_is_non_negative(operand, depth - 1) for operand in node.inputs)
    return value.dtype.kind == "f" and producer(value, ops.Abs, ops.Exp, ops.Sigmoid) is not None
