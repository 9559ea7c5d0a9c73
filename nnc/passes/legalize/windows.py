"""Convolution and pooling kernels take float32 or 8-bit integers, constant parameters and at most two spatial axes."""

from dataclasses import replace
from math import prod

import numpy as np

from nnc.ir import FLOAT32, INT32, Node, Value, limits
from nnc.ops import (
    BYTES,
    Add,
    AveragePool,
    Cast,
    Conv,
    Div,
    Filter,
    Gather,
    IntegerConv,
    MatMul,
    Pool,
    Reduce,
    Sub,
    SumPool,
    Window,
    lowest,
    pad,
    reshape,
    slice_axes,
    squeeze,
    transpose,
)
from nnc.ops.reduction import add_up
from nnc.passes.legalize.reductions import consecutive_runs
from nnc.passes.matching import sole_producer
from nnc.passes.rewrite import rewrite

_MAX_WINDOW_RANK = 2


@rewrite(Conv, IntegerConv)
def multiply_patches(node: Node) -> Value | None:
    """conv(x, w, b) == patches(x) @ w + b, with one product for each group."""
    assert isinstance(node.op, Filter)
    (x, weights, bias), window = node.inputs, node.op.window
    if isinstance(node.op, IntegerConv):
        if weights.data is not None and (window.rank <= _MAX_WINDOW_RANK or window.is_pointwise):
            return None
        x, weights = _centred(x, node.op.input_zero), _centred(weights, node.op.weight_zero)
    elif x.dtype == FLOAT32 and weights.data is not None:
        return None
    groups, pixels = node.op.groups, node.output.size // bias.size
    patches = reshape(_patches(x, window, 0), (pixels, -1, groups, weights.shape[-1]))
    rows = reshape(transpose(patches, (2, 0, 1, 3)) if groups > 1 else patches, (groups, pixels, -1))
    products = MatMul()(rows, transpose(reshape(weights, (groups, bias.size // groups, -1)), (0, 2, 1)))
    return Add(reshape(transpose(products, (1, 0, 2)) if groups > 1 else products, node.output.shape), bias)


@rewrite(Conv, IntegerConv)
def add_runtime_bias(node: Node) -> Value | None:
    """conv(x, w, b) == conv(x, w, 0) + b"""
    x, weights, bias = node.inputs
    return Add(node.rebuilt(x, weights, np.zeros(bias.shape, bias.dtype)), bias) if bias.data is None else None


@rewrite(Conv)
def sum_over_depth(node: Node) -> Value | None:
    """conv(x, w) == sum(conv(the planes of x that tap t meets, w[t]) for each tap t of the first spatial axis)"""
    assert isinstance(node.op, Conv)
    window = node.op.window
    if window.rank <= _MAX_WINDOW_RANK or window.is_pointwise:
        return None
    x, weights, bias = node.inputs
    padded = pad(x, [(0, 0), window.pads[0]] + [(0, 0)] * window.rank)
    planar = replace(node.op, window=_along(window, slice(1, None)))
    terms = []
    for (tap,), (_, depths) in _along(window, slice(1)).taps(node.output.shape[1:2]):
        planes = reshape(slice_axes(padded, {1: depths}), (-1, *x.shape[2:]))
        layer = squeeze(slice_axes(weights, {1: slice(tap, tap + 1)}), [1])
        terms.append(planar(planes, layer, np.zeros(bias.shape, bias.dtype) if tap else bias))
    return reshape(add_up(terms), node.output.shape)


@rewrite(Conv, IntegerConv)
def repeat_depthwise_channels(node: Node) -> Value | None:
    """With m filters for each channel, depthwise(x, w) == depthwise(each channel of x, m times, w)."""
    assert isinstance(node.op, Filter)
    x, weights, bias = node.inputs
    if not 1 < node.op.groups == x.shape[-1] < bias.size:
        return None
    repeated = Gather(x.rank - 1)(x, np.arange(bias.size, dtype=INT32) // (bias.size // node.op.groups))
    return node.rebuilt(repeated, weights, bias, op=replace(node.op, groups=bias.size))


@rewrite(Pool)
def reduce_patches(node: Node) -> Value | None:
    """max_pool(x) == max(patches(x)), and average_pool(x) == sum(patches(x)) / count."""
    assert isinstance(node.op, Pool)
    (x,), window = node.inputs, node.op.window
    if x.dtype == FLOAT32 or (x.dtype in BYTES and window.rank <= _MAX_WINDOW_RANK):
        return None
    taps = tuple(range(window.rank + 1, 2 * window.rank + 1))
    if isinstance(node.op, SumPool):
        return reshape(Reduce("sum", taps)(_patches(_centred(x, node.op.zero_point), window, 0)), node.output.shape)
    if not isinstance(node.op, AveragePool):
        return reshape(Reduce("max", taps)(_patches(x, window, lowest(x.dtype))), node.output.shape)
    totals = reshape(Reduce("sum", taps)(_patches(x, window, 0)), node.output.shape)
    return Div(totals, node.op.divisors(x.shape).astype(x.dtype))


@rewrite(Reduce)
def sum_bytes_by_pooling(node: Node) -> Value | None:
    """sum(int32(x)) == sum_pool(x), with one window over the summed axes, and no int32 copy of x."""
    assert isinstance(node.op, Reduce)
    cast = sole_producer(node.inputs[0], Cast)
    if node.op.reduction != "sum" or cast is None or cast.inputs[0].dtype not in BYTES or cast.output.dtype != INT32:
        return None
    (x,) = cast.inputs
    if len(runs := consecutive_runs(node.op.axes, x.shape)) != 1:
        return None
    lines = reshape(x, (prod(x.shape[: runs[0][0]]), -1, prod(x.shape[runs[0][-1] + 1 :])))
    return reshape(SumPool(Window.of(lines.shape[1:2]))(lines), node.output.shape)


@rewrite(Pool)
def pool_separably(node: Node) -> Value | None:
    """Pooling a box is pooling each plane, and then along the depth."""
    (x,), op = node.inputs, node.op
    assert isinstance(op, Pool)
    if op.window.rank <= _MAX_WINDOW_RANK:
        return None

    def along(axes: slice) -> Pool:
        part = replace(op, window=_along(op.window, axes))
        return replace(part, counted_pads=part.counted_pads[axes]) if isinstance(part, AveragePool) else part

    planes = along(slice(1, None))(reshape(x, (-1, *x.shape[2:])))
    return reshape(along(slice(1))(reshape(planes, (*x.shape[:2], -1))), node.output.shape)


def _centred(x: Value, zero_point: int) -> Value:
    return Sub(Cast(INT32)(x), zero_point)


def _along(window: Window, axes: slice) -> Window:
    return Window(window.kernel[axes], window.strides[axes], window.dilations[axes], window.pads[axes])


def _patches(x: Value, window: Window, fill: float) -> Value:
    """What the window covers at each position: [batch, *positions, *kernel, channels]."""
    positions = window.positions(x.shape[1:-1])
    if window.is_pointwise:
        return reshape(x, (x.shape[0], *positions, *window.kernel, x.shape[-1]))
    padded = pad(x, [(0, 0), *window.pads, (0, 0)], fill=fill)
    pixels = reshape(padded, (x.shape[0], -1, x.shape[-1]))
    limits.reserve(pixels.shape[1] + 2 * prod(positions) * prod(window.kernel), dtype=INT32)
    numbers = np.arange(pixels.shape[1], dtype=INT32).reshape(1, *padded.shape[1:-1])
    covered = np.stack([numbers[index] for _, index in window.taps(positions)], axis=-1)
    return Gather(1)(pixels, covered.reshape(*positions, *window.kernel))


RULES = [
    sum_bytes_by_pooling,
    multiply_patches,
    add_runtime_bias,
    sum_over_depth,
    repeat_depthwise_channels,
    reduce_patches,
    pool_separably,
]
