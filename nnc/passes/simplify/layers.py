"""Layers that are a cheaper layer in disguise."""

from dataclasses import replace

import numpy as np

from nnc.ir import FLOAT32, Node, Value
from nnc.ops import (
    AveragePool,
    Conv,
    MatMul,
    MaxPool,
    Pool,
    Reduce,
    Reshape,
    Transpose,
    Window,
    reshape,
    slice_axes,
    transpose,
)
from nnc.passes.matching import producer
from nnc.passes.rewrite import rewrite


@rewrite(AveragePool, MaxPool)
def pool_without_window(node: Node) -> Value | None:
    """A window over the whole map is a reduction, and a window of one pixel is a slice."""
    assert isinstance(node.op, Pool)
    (x,), window = node.inputs, node.op.window
    if window.reads_one_pixel:
        return slice_axes(x, {axis: slice(None, None, stride) for axis, stride in enumerate(window.strides, 1)})
    if _covers_exactly(window, x):
        return Reduce("mean" if isinstance(node.op, AveragePool) else "max", tuple(range(1, x.rank - 1)))(x)
    return None


@rewrite(Reduce)
def drop_idle_reduction(node: Node) -> Value | None:
    """Reducing one element gives that element."""
    return node.inputs[0] if node.inputs[0].shape == node.output.shape else None


@rewrite(Conv)
def drop_taps_in_padding(node: Node) -> Value | None:
    """On a small map, the outer taps of a window may meet only padding. Their finite weights add nothing."""
    assert isinstance(node.op, Conv)
    (x, weights, bias), window = node.inputs, node.op.window
    kept, pads = {}, []
    axes = zip(window.kernel, window.strides, window.dilations, window.pads, strict=True)
    for axis, (taps, stride, dilation, (before, after)) in enumerate(axes, start=1):
        offsets = np.arange(taps) * dilation - before
        early = int((offsets + (node.output.shape[axis] - 1) * stride < 0).sum())
        first = min(early, before // dilation, taps - 1)
        last = min(int((offsets >= x.shape[axis]).sum()), after // dilation, taps - 1 - first)
        kept[axis] = slice(first, taps - last)
        pads.append((before - first * dilation, after - last * dilation))
    if tuple(pads) == window.pads or weights.data is None or not np.isfinite(weights.data).all():
        return None
    weights = slice_axes(weights, kept)
    smaller = replace(window, kernel=weights.shape[1:-1], pads=tuple(pads))
    return node.rebuilt(x, weights, bias, op=replace(node.op, window=smaller))


@rewrite(Conv)
def whole_map_conv_to_dense(node: Node) -> Value | None:
    """A window over the whole map is a dense layer on the flattened map."""
    assert isinstance(node.op, Conv)
    (x, weights, bias), window = node.inputs, node.op.window
    if window.is_pointwise or node.op.groups > 1 or not _covers_exactly(window, x):
        return None
    ones = (1,) * window.rank
    return Conv(Window.of(ones))(reshape(x, (x.shape[0], *ones, -1)), reshape(weights, (bias.size, *ones, -1)), bias)


def _covers_exactly(window: Window, x: Value) -> bool:
    return not window.is_padded and window.kernel == x.shape[1:-1]


@rewrite(MatMul)
def constant_matmul_to_dense(node: Node) -> Value | None:
    """x @ w == conv(x, transpose(w), 0) with a pointwise window, whose weights are packed ahead of time."""
    x, matrix = node.inputs
    is_packable = matrix.data is not None and matrix.dtype == FLOAT32 and matrix.rank <= x.rank
    return as_dense(x, matrix) if is_packable else None


def as_dense(x: Value, matrix: Value) -> Value | None:
    """x @ matrix in x's own rank, unless that is a batch of matrices."""
    rows, columns = matrix.shape[-2:]
    if matrix.size != rows * columns:
        return None
    ones = (1,) * (x.rank - 2)
    weights = reshape(transpose(reshape(matrix, (rows, columns)), (1, 0)), (columns, *ones, rows))
    return Conv(Window.of(ones))(x, weights, np.zeros(columns, x.dtype))


@rewrite(Reshape)
def dilate_batched_conv(node: Node) -> Value | None:
    """batch_to_space(conv(space_to_batch(x, block))) == conv(x), dilated by block."""
    rank = node.output.rank - 2
    outer, inner = range(1, 2 * rank, 2), range(2, 2 * rank + 1, 2)
    to_batch = Transpose((*inner, 0, *outer, 2 * rank + 1))
    if rank < 1 or (weave := producer(node.inputs[0], to_batch.inverse)) is None:
        return None
    conv = weave
    for pattern in Reshape, Conv:
        if (source := producer(conv.inputs[0], pattern)) is None:
            return None
        conv = source
    merge = producer(conv.inputs[0], Reshape)
    if merge is None or (unweave := producer(merge.inputs[0], to_batch)) is None:
        return None
    assert isinstance(conv.op, Conv)
    window, woven = conv.op.window, unweave.inputs[0]
    block, parts = unweave.output.shape[:rank], unweave.output.shape[rank + 1 :]
    if (
        window != Window.of(window.kernel)
        or merge.output.shape[1:] != parts
        or weave.inputs[0].shape != (*block, woven.shape[0], *conv.output.shape[1:])
    ):
        return None
    x = reshape(woven, (woven.shape[0], *(n * b for n, b in zip(parts[:-1], block, strict=True)), parts[-1]))
    dilated = replace(conv.op, window=replace(window, dilations=block))
    return reshape(conv.rebuilt(x, *conv.inputs[1:], op=dilated), node.output.shape)


RULES = [
    pool_without_window,
    drop_idle_reduction,
    drop_taps_in_padding,
    whole_map_conv_to_dense,
    constant_matmul_to_dense,
    dilate_batched_conv,
]
