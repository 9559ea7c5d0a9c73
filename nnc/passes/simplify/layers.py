"""Layers that are a cheaper layer in disguise."""

from dataclasses import replace

import numpy as np

from nnc import ops
from nnc.ir import FLOAT32, Node, Value, fixed, least, most
from nnc.passes.matching import Var, is_op
from nnc.passes.rewrite import rewrite


@rewrite(ops.AveragePool, ops.MaxPool)
def pool_without_window(node: Node, op: ops.Pool) -> Value | None:
    """A window over the whole map is a reduction, and a window of one pixel is a slice."""
    (x,), window = node.inputs, op.window
    if window.reads_one_pixel:
        return ops.slice_axes(x, {axis: slice(None, None, stride) for axis, stride in enumerate(window.strides, 1)})
    if _covers_exactly(window, x):
        return ops.Reduce("mean" if isinstance(op, ops.AveragePool) else "max", tuple(range(1, x.rank - 1)))(x)
    return None


@rewrite(ops.Reduce)
def drop_idle_reduction(node: Node) -> Value | None:
    """Reducing one element gives that element."""
    return node.inputs[0] if node.inputs[0].shape == node.output.shape else None


@rewrite(ops.Conv)
def drop_taps_in_padding(node: Node, op: ops.Conv) -> Value | None:
    """On a small map, the outer taps of a window may meet only padding. Their finite weights add nothing."""
    (x, weights, bias), window = node.inputs, op.window
    kept, pads = {}, []
    axes = zip(window.kernel, window.strides, window.dilations, window.pads, strict=True)
    for axis, (taps, stride, dilation, (before, after)) in enumerate(axes, start=1):
        offsets = np.arange(taps) * dilation
        early = int((offsets < least(before - (node.output.shape[axis] - 1) * stride)).sum())
        first = min(early, least(before) // dilation, taps - 1)
        last = min(int((offsets >= most(before + x.shape[axis])).sum()), least(after) // dilation, taps - 1 - first)
        kept[axis] = slice(first, taps - last)
        pads.append((before - first * dilation, after - last * dilation))
    if tuple(pads) == window.pads or weights.data is None or not np.isfinite(weights.data).all():
        return None
    weights = ops.slice_axes(weights, kept)
    smaller = replace(window, kernel=weights.type.largest_shape[1:-1], pads=tuple(pads))
    return node.rebuilt(x, weights, bias, op=replace(op, window=smaller))


@rewrite(ops.Conv)
def whole_map_conv_to_dense(node: Node, op: ops.Conv) -> Value | None:
    """A window over the whole map is a dense layer on the flattened map."""
    (x, weights, bias), window = node.inputs, op.window
    if window.is_pointwise or op.groups > 1 or not _covers_exactly(window, x):
        return None
    ones = (1,) * window.rank
    return ops.Conv(ops.Window.of(ones))(
        ops.reshape(x, (x.shape[0], *ones, -1)), ops.reshape(weights, (bias.size, *ones, -1)), bias
    )


def _covers_exactly(window: ops.Window, x: Value) -> bool:
    return not window.is_padded and window.kernel == x.shape[1:-1]


@rewrite(ops.MatMul)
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
    weights = ops.reshape(ops.transpose(ops.reshape(matrix, (rows, columns)), (1, 0)), (columns, *ones, rows))
    return ops.Conv(ops.Window.of(ones))(x, weights, np.zeros(fixed(columns), x.dtype))


_TO_BATCH = is_op(ops.Reshape, node="merge")(is_op(ops.Transpose, node="unweave")(Var("woven")))
_BATCHED_CONV = is_op(ops.Conv, node="conv", op="plain")(_TO_BATCH)


@rewrite(is_op(ops.Reshape)(is_op(ops.Transpose, node="weave")(is_op(ops.Reshape)(_BATCHED_CONV))))
def dilate_batched_conv(
    node: Node, weave: Node, conv: Node, plain: ops.Conv, merge: Node, unweave: Node, woven: Value
) -> Value | None:
    """batch_to_space(conv(space_to_batch(x, block))) == conv(x), dilated by block."""
    rank = node.output.rank - 2
    if rank < 1:
        return None
    to_batch = ops.Transpose((*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), 2 * rank + 1))
    block, parts = unweave.output.shape[:rank], unweave.output.shape[rank + 1 :]
    if (
        (unweave.op, weave.op) != (to_batch, to_batch.inverse)
        or plain.window != ops.Window.of(plain.window.kernel)
        or merge.output.shape[1:] != parts
        or weave.inputs[0].shape != (*block, woven.shape[0], *conv.output.shape[1:])
    ):
        return None
    x = ops.reshape(woven, (woven.shape[0], *(n * b for n, b in zip(parts[:-1], block, strict=True)), parts[-1]))
    dilated = replace(plain, window=replace(plain.window, dilations=tuple(map(fixed, block))))
    return ops.reshape(conv.rebuilt(x, *conv.inputs[1:], op=dilated), node.output.shape)
