"""Convolution and pooling kernels take float32 or 8-bit integers, constant parameters and at most two spatial axes."""

from dataclasses import replace
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import FLOAT32, INT32, Node, Value, limits
from nnc.ops.reduction import add_up
from nnc.passes.legalize.reductions import consecutive_runs
from nnc.passes.matching import X, is_op
from nnc.passes.rewrite import rewrite

_MAX_WINDOW_RANK = 2


@rewrite(ops.Conv, ops.IntegerConv)
def multiply_patches(node: Node, op: ops.Filter) -> Value | None:
    """conv(x, w, b) == patches(x) @ w + b, with one product for each group."""
    (x, weights, bias), window = node.inputs, op.window
    if isinstance(op, ops.IntegerConv):
        if weights.data is not None and (window.rank <= _MAX_WINDOW_RANK or window.is_pointwise):
            return None
        x, weights = _centred(x, op.input_zero), _centred(weights, op.weight_zero)
    elif x.dtype == FLOAT32 and weights.data is not None:
        return None
    groups, pixels = op.groups, node.output.size // bias.size
    patches = ops.reshape(_patches(x, window, 0), (pixels, -1, groups, weights.shape[-1]))
    rows = ops.reshape(ops.transpose(patches, (2, 0, 1, 3)) if groups > 1 else patches, (groups, pixels, -1))
    products = ops.MatMul()(rows, ops.transpose(ops.reshape(weights, (groups, bias.size // groups, -1)), (0, 2, 1)))
    return ops.Add(ops.reshape(ops.transpose(products, (1, 0, 2)) if groups > 1 else products, node.output.shape), bias)


@rewrite(ops.Conv, ops.IntegerConv)
def add_runtime_bias(node: Node) -> Value | None:
    """conv(x, w, b) == conv(x, w, 0) + b"""
    x, weights, bias = node.inputs
    return ops.Add(node.rebuilt(x, weights, np.zeros(bias.shape, bias.dtype)), bias) if bias.data is None else None


@rewrite(ops.Conv)
def sum_over_depth(node: Node, op: ops.Conv) -> Value | None:
    """conv(x, w) == sum(conv(the planes of x that tap t meets, w[t]) for each tap t of the first spatial axis)"""
    window = op.window
    if window.rank <= _MAX_WINDOW_RANK or window.is_pointwise:
        return None
    x, weights, bias = node.inputs
    padded = ops.pad(x, [(0, 0), window.pads[0]] + [(0, 0)] * window.rank)
    planar = replace(op, window=_along(window, slice(1, None)))
    terms = []
    for (tap,), (_, depths) in _along(window, slice(1)).taps(node.output.shape[1:2]):
        planes = ops.reshape(ops.slice_axes(padded, {1: depths}), (-1, *x.shape[2:]))
        layer = ops.squeeze(ops.slice_axes(weights, {1: slice(tap, tap + 1)}), [1])
        terms.append(planar(planes, layer, np.zeros(bias.shape, bias.dtype) if tap else bias))
    return ops.reshape(add_up(terms), node.output.shape)


@rewrite(ops.Conv, ops.IntegerConv)
def repeat_depthwise_channels(node: Node, op: ops.Filter) -> Value | None:
    """With m filters for each channel, depthwise(x, w) == depthwise(each channel of x, m times, w)."""
    x, weights, bias = node.inputs
    if not 1 < op.groups == x.shape[-1] < bias.size:
        return None
    repeated = ops.Gather(x.rank - 1)(x, np.arange(bias.size, dtype=INT32) // (bias.size // op.groups))
    return node.rebuilt(repeated, weights, bias, op=replace(op, groups=bias.size))


@rewrite(ops.Pool)
def reduce_patches(node: Node, op: ops.Pool) -> Value | None:
    """max_pool(x) == max(patches(x)), and average_pool(x) == sum(patches(x)) / count."""
    (x,), window = node.inputs, op.window
    if x.dtype == FLOAT32 or (x.dtype in ops.BYTES and window.rank <= _MAX_WINDOW_RANK):
        return None
    taps = tuple(range(window.rank + 1, 2 * window.rank + 1))
    if isinstance(op, ops.SumPool):
        return ops.reshape(ops.Reduce("sum", taps)(_patches(_centred(x, op.zero_point), window, 0)), node.output.shape)
    if not isinstance(op, ops.AveragePool):
        return ops.reshape(ops.Reduce("max", taps)(_patches(x, window, ops.lowest(x.dtype))), node.output.shape)
    totals = ops.reshape(ops.Reduce("sum", taps)(_patches(x, window, 0)), node.output.shape)
    return ops.Div(totals, op.divisors(x.shape).astype(x.dtype))


@rewrite(is_op(ops.Reduce)(is_op(ops.Cast(INT32), sole_user=True)(X)))
def sum_bytes_by_pooling(node: Node, op: ops.Reduce, x: Value) -> Value | None:
    """sum(int32(x)) == sum_pool(x), with one window over the summed axes, and no int32 copy of x."""
    if op.reduction != "sum" or x.dtype not in ops.BYTES or len(runs := consecutive_runs(op.axes, x.shape)) != 1:
        return None
    lines = ops.reshape(x, (prod(x.shape[: runs[0][0]]), -1, prod(x.shape[runs[0][-1] + 1 :])))
    return ops.reshape(ops.SumPool(ops.Window.of(lines.shape[1:2]))(lines), node.output.shape)


@rewrite(ops.Pool)
def pool_separably(node: Node, op: ops.Pool) -> Value | None:
    """Pooling a box is pooling each plane, and then along the depth."""
    (x,) = node.inputs
    if op.window.rank <= _MAX_WINDOW_RANK:
        return None

    def along(axes: slice) -> ops.Pool:
        part = replace(op, window=_along(op.window, axes))
        return replace(part, counted_pads=part.counted_pads[axes]) if isinstance(part, ops.AveragePool) else part

    planes = along(slice(1, None))(ops.reshape(x, (-1, *x.shape[2:])))
    return ops.reshape(along(slice(1))(ops.reshape(planes, (*x.shape[:2], -1))), node.output.shape)


def _centred(x: Value, zero_point: int) -> Value:
    return ops.Sub(ops.Cast(INT32)(x), zero_point)


def _along(window: ops.Window, axes: slice) -> ops.Window:
    return ops.Window(window.kernel[axes], window.strides[axes], window.dilations[axes], window.pads[axes])


def _patches(x: Value, window: ops.Window, fill: float) -> Value:
    """What the window covers at each position: [batch, *positions, *kernel, channels]."""
    positions = window.positions(x.shape[1:-1])
    if window.is_pointwise:
        return ops.reshape(x, (x.shape[0], *positions, *window.kernel, x.shape[-1]))
    padded = ops.pad(x, [(0, 0), *window.pads, (0, 0)], fill=fill)
    pixels = ops.reshape(padded, (x.shape[0], -1, x.shape[-1]))
    limits.reserve(pixels.shape[1] + 2 * prod(positions) * prod(window.kernel), dtype=INT32)
    numbers = np.arange(pixels.shape[1], dtype=INT32).reshape(1, *padded.shape[1:-1])
    covered = np.stack([numbers[index] for _, index in window.taps(positions)], axis=-1)
    return ops.Gather(1)(pixels, covered.reshape(*positions, *window.kernel))
