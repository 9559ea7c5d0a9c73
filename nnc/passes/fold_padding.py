"""Fold padding into the windows that read it, and cropping into the windows that write it."""

from dataclasses import replace

from nnc.ir import Graph, Node, Value
from nnc.ops import (
    Abs,
    AveragePool,
    Conv,
    Exp,
    IntegerConv,
    Max,
    MaxPool,
    Min,
    Pad,
    Sigmoid,
    Slice,
    SumPool,
    Window,
    lowest,
)
from nnc.ops.window import add_pads
from nnc.passes.matching import producer, scalar, sole_producer
from nnc.passes.rewrite import apply_rules, rewrite

# How many layers back a proof of non-negativity may look.
_PROOF_DEPTH = 4


def fold_padding(graph: Graph) -> Graph:
    return apply_rules(graph, [fold_pad_into_window, fold_crop_into_conv])


@rewrite(Conv, IntegerConv, AveragePool, MaxPool, SumPool)
def fold_pad_into_window(node: Node) -> Value | None:
    """op(pad(x)) == op(x) with more padding in its window, if the fill acts as the window's own padding does."""
    op, padding = node.op, producer(node.inputs[0], Pad)
    if padding is None:
        return None
    assert isinstance(op, Conv | IntegerConv | AveragePool | MaxPool | SumPool) and isinstance(padding.op, Pad)
    x, fill, (batch, *pads, channels) = padding.inputs[0], scalar(padding.inputs[1]), padding.op.pads
    if any(batch + channels):
        return None
    op = replace(op, window=replace(op.window, pads=add_pads(op.window.pads, tuple(pads))))
    if isinstance(op, AveragePool):
        op = replace(op, counted_pads=add_pads(op.counted_pads, tuple(pads)) if op.counted_pads else tuple(pads))
    if isinstance(op, MaxPool):
        exact = fill == lowest(x.dtype) or (fill == 0 and _is_non_negative(x) and _always_meets(op.window, x))
    else:
        exact = fill == (
            op.input_zero if isinstance(op, IntegerConv) else op.zero_point if isinstance(op, SumPool) else 0
        )
    return node.rebuilt(x, *node.inputs[1:], op=op) if exact else None


@rewrite(Slice)
def fold_crop_into_conv(node: Node) -> Value | None:
    """Dropping the outputs at the border of a convolution is padding its input less."""
    conv = sole_producer(node.inputs[0], Conv)
    if conv is None:
        return None
    assert isinstance(node.op, Slice) and isinstance(conv.op, Conv)
    window = conv.op.window
    axes = zip(node.op.ranges[1:-1], conv.output.shape[1:-1], window.strides, strict=True)
    pads = add_pads(window.pads, tuple((-kept[0] * step, (kept[-1] + 1 - n) * step) for kept, n, step in axes))
    if any(kept.step != 1 for kept in node.op.ranges) or any(min(pair) < 0 for pair in pads):
        return None
    cropped = conv.rebuilt(*conv.inputs, op=replace(conv.op, window=replace(window, pads=pads)))
    return cropped if cropped.shape == node.output.shape else None


def _always_meets(window: Window, x: Value) -> bool:
    """Whether no position of the window covers only padding."""
    return all(counts.all() for counts in AveragePool(window).counts(x.shape[1:-1]))


def _is_non_negative(value: Value, depth: int = _PROOF_DEPTH) -> bool:
    if value.data is not None:
        return bool((value.data >= 0).all())
    if depth and (node := producer(value, Max, Min)):
        return (any if node.op == Max else all)(_is_non_negative(operand, depth - 1) for operand in node.inputs)
    return value.dtype.kind == "f" and producer(value, Abs, Exp, Sigmoid) is not None
