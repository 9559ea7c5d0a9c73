"""Circle's convolutions, pools and resizes have two spatial axes, and only two ways to pad."""

from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from nnc import ops
from nnc.importers import resizing
from nnc.importers.tflite.schema import SAME, VALID
from nnc.ir import FLOAT32, Array, Node, Shape, Value, constant, fixed, placeholder
from nnc.ops.quantizing import stored_form
from nnc.ops.reduction import add_up
from nnc.package.circle.builtin import builtin, int32s, refusal
from nnc.passes.legalize.conv_transpose import split_into_phases
from nnc.passes.legalize.windows import pool_separably, sum_over_depth
from nnc.passes.rewrite import rewrite

# Formats compute a resize's coordinates in different precisions, so equal weights differ by this much.
_SAME_WEIGHT = 1e-6


@rewrite(ops.Conv)
def flatten_dense(node: Node) -> Value | None:
    """A dense layer takes rows, unless it is a 1x1 convolution of a picture."""
    assert isinstance(node.op, ops.Conv)
    (x, weights, bias), window = node.inputs, node.op.window
    if not window.is_pointwise or window.rank == 2 or (window.rank, node.op.groups) == (0, 1):
        return None
    ones = () if node.op.groups == 1 else (1, 1)
    rows, matrix = (ops.reshape(v, (-1, *ones, v.shape[-1])) for v in (x, weights))
    return ops.reshape(ops.Conv(ops.Window.of(ones), node.op.groups)(rows, matrix, bias), node.output.shape)


@rewrite(ops.Conv, ops.MaxPool, ops.AveragePool)
def lift_1d_to_2d(node: Node) -> Value | None:
    """A line is a picture of height 1."""
    op = node.op
    assert isinstance(op, ops.Conv | ops.Pool)
    if (line := op.window).rank != 1:
        return None
    op = replace(
        op, window=ops.Window((1, *line.kernel), (1, *line.strides), (1, *line.dilations), ((0, 0), *line.pads))
    )
    if isinstance(op, ops.AveragePool) and op.counted_pads:
        op = replace(op, counted_pads=((0, 0), *op.counted_pads))
    return ops.squeeze(op(*(ops.unsqueeze(v, [1]) for v in node.inputs[:2]), *node.inputs[2:]), [1])


@rewrite(ops.Conv)
def split_groups(node: Node) -> Value | None:
    """onert has no grouped convolution but the depthwise one. A quantized layer stays whole, to stay quantized."""
    assert isinstance(node.op, ops.Conv)
    (x, weights, bias), groups = node.inputs, node.op.groups
    if groups in (1, x.shape[-1]) or stored_form(x):
        return None
    parts = (ops.split(v, axis, [v.shape[axis] // groups] * groups) for v, axis in ((x, -1), (weights, 0), (bias, 0)))
    return ops.concat([ops.Conv(node.op.window)(*group) for group in zip(*parts, strict=True)], -1)


@rewrite(ops.Conv, ops.MaxPool)
def pad_first(node: Node) -> Value | None:
    op, (x, *parameters) = node.op, node.inputs
    assert isinstance(op, ops.Conv | ops.MaxPool)
    if circle_padding(op.window, x.shape) is not None and not _is_dilated_pool(op):
        return None
    padded, bare = _padded(x, op.window, 0 if parameters else ops.lowest(x.dtype))
    if _is_dilated_pool(op):
        return reduce(ops.Max, _taps(padded, bare))
    return replace(op, window=bare)(padded, *parameters)


@rewrite(ops.AveragePool)
def average_over_padding(node: Node) -> Value | None:
    """Circle never counts padding. So the zeros become input, and a factor takes back those that must not count."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.AveragePool)
    counts, plain = (reduce(np.multiply.outer, pool.counts(x.shape[1:-1])) for pool in (op, ops.AveragePool(op.window)))
    if circle_padding(op.window, x.shape) is not None and np.array_equal(counts, plain) and not _is_dilated_pool(op):
        return None
    taps, (padded, bare) = prod(op.window.kernel), _padded(x, op.window, 0)
    if (counts == taps).all() and not _is_dilated_pool(op):
        return ops.AveragePool(bare)(padded)
    if stored_form(x):
        raise refusal(node, f"a quantized average over the window {op.window}")
    if _is_dilated_pool(op):
        return ops.Div(add_up(_taps(padded, bare)), np.maximum(counts, 1)[..., None].astype(x.dtype))
    return ops.Mul(ops.AveragePool(bare)(padded), (taps / np.maximum(counts, 1))[..., None].astype(x.dtype))


@rewrite(ops.Resize)
def resize_by_gathers(node: Node) -> Value | None:
    """Along each axis, resize(x) == sum(x[indices] * weights) over the taps."""
    assert isinstance(node.op, ops.Resize)
    x, *tables = node.inputs
    if _resize_mode(node):
        return None
    if stored_form(x):
        raise refusal(node, "a quantized resize in this mode")
    for axis, indices, weights in zip(node.op.axes, tables[::2], tables[1::2], strict=True):
        terms, shape = [], (-1,) + (1,) * (x.rank - axis - 1)
        for tap in range(indices.shape[1]):
            index, weight = (ops.slice_axes(table, {1: slice(tap, tap + 1)}) for table in (indices, weights))
            terms.append(ops.Mul(ops.Gather(axis)(x, ops.reshape(index, [-1])), ops.reshape(weight, shape)))
        x = add_up(terms)
    return x


@rewrite(ops.Conv)
def write_conv(node: Node) -> Value:
    assert isinstance(node.op, ops.Conv)
    (x, weights, bias), window, y = node.inputs, node.op.window, node.output
    if window.rank == 0:
        return builtin("FULLY_CONNECTED", y, x, weights, bias)
    options = _options(window, x.shape) | dict(
        zip(("dilationHFactor", "dilationWFactor"), window.dilations, strict=True)
    )
    if 1 < node.op.groups == x.shape[-1]:
        filters, multiplier = ops.transpose(weights, (3, 1, 2, 0)), fixed(bias.size // x.shape[-1])
        return builtin("DEPTHWISE_CONV_2D", y, x, filters, bias, depthMultiplier=multiplier, **options)
    return builtin("CONV_2D", y, x, weights, bias, **options)


@rewrite(ops.MaxPool, ops.AveragePool)
def write_pool(node: Node) -> Value:
    assert isinstance(node.op, ops.Pool)
    (x,), (height, width) = node.inputs, node.op.window.kernel
    code = "MAX_POOL_2D" if isinstance(node.op, ops.MaxPool) else "AVERAGE_POOL_2D"
    return builtin(code, node.output, x, filterHeight=height, filterWidth=width, **_options(node.op.window, x.shape))


@rewrite(ops.Resize)
def write_resize(node: Node) -> Value | None:
    if (mode := _resize_mode(node)) is None:
        return None
    code, corners, centres = mode
    size = int32s(node.output.shape[1:3])
    return builtin(code, node.output, node.inputs[0], size, alignCorners=corners, halfPixelCenters=centres)


def _resize_mode(node: Node) -> tuple[str, bool, bool] | None:
    """The operator, `align_corners` and `half_pixel_centers` that have the node's tables."""
    x, size = node.inputs[0], constant(int32s(node.output.shape[1:3]))
    if x.rank != 4 or x.dtype != FLOAT32 or any(table.data is None for table in node.inputs[1:]):
        return None
    wanted, tolerance = _matrices(node), 0 if stored_form(x) else _SAME_WEIGHT
    kinds = ("RESIZE_NEAREST_NEIGHBOR", resizing.nearest), ("RESIZE_BILINEAR", resizing.bilinear)
    for (code, taps), (corners, centres) in product(kinds, ((False, False), (False, True), (True, False))):
        tried = resizing.resizer(taps)(
            placeholder("x", x.shape), size, align_corners=corners, half_pixel_centers=centres
        )
        found = _matrices(tried.producer) if tried.producer else {}
        if found.keys() == wanted.keys() and all(np.abs(found[k] - wanted[k]).max() <= tolerance for k in wanted):
            return code, corners, centres
    return None


def _matrices(resize: Node) -> dict[int, Array]:
    """By axis, the weight of each input in each output."""
    assert isinstance(resize.op, ops.Resize)
    x, tables = resize.inputs[0], [np.asarray(table.data) for table in resize.inputs[1:]]
    return {
        axis: ops.Resize((0,)).evaluate(np.eye(fixed(x.shape[axis]), dtype=FLOAT32), indices, weights)
        for axis, indices, weights in zip(resize.op.axes, tables[::2], tables[1::2], strict=True)
    }


def circle_padding(window: ops.Window, shape: Shape) -> int | None:
    """Where both would do, the source's choice counts: it shows on another image."""
    is_same = window == window.same_padded(shape[1:-1])
    if window.is_padded:
        return SAME if is_same else None
    return SAME if is_same and window.is_same and max(window.strides, default=1) > 1 else VALID


def _options(window: ops.Window, shape: Shape) -> dict[str, int]:
    padding = circle_padding(window, shape)
    assert padding is not None
    return {"padding": padding, "strideH": window.strides[0], "strideW": window.strides[1]}


def _is_dilated_pool(op: ops.Conv | ops.Pool) -> bool:
    return isinstance(op, ops.Pool) and max(op.window.dilations) > 1


def _padded(x: Value, window: ops.Window, fill: float) -> tuple[Value, ops.Window]:
    """x with the window's padding, and the window without."""
    bare = replace(window, pads=((0, 0),) * window.rank, is_same=False)
    return ops.pad(x, [(0, 0), *window.pads, (0, 0)], fill=fill), bare


def _taps(x: Value, window: ops.Window) -> list[Value]:
    return [ops.slice_axes(x, dict(enumerate(index))) for _, index in window.taps(window.positions(x.shape[1:-1]))]


SPELLING = [
    split_into_phases,  # onert's CPU backend has no TRANSPOSE_CONV.
    flatten_dense,
    sum_over_depth,
    pool_separably,
    lift_1d_to_2d,
    split_groups,
    pad_first,
    average_over_padding,
    resize_by_gathers,
]
WRITING = [write_conv, write_pool, write_resize]
