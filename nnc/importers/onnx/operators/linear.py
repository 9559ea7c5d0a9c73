"""Convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.layers import transposed
from nnc.importers.linear_algebra import determinant, einsum
from nnc.importers.onnx.operators.common import (
    Ints,
    auto_padded,
    converts,
    extra_goes_before,
    floating,
    spatial_axes,
    stated_window,
)
from nnc.importers.operands import cast, known_extents, known_ints
from nnc.ir import Extent, Shape, Value, constant, fixed, limits, most


@converts("Conv")
def conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = stated_window(kernel_of(x, weights, kernel_shape), strides, dilations, pads)
    return _filter(ops.Conv(auto_padded(window, x.shape[2:], auto_pad), group), x, weights, bias)


@converts("ConvTranspose")
def conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = stated_window(kernel_of(x, weights, kernel_shape), strides, dilations, pads)
    op = ops.ConvTranspose(window, group, tuple(output_padding) or (0,) * window.rank)
    wanted: Sequence[Extent] = output_shape
    if not wanted and extra_goes_before(auto_pad) is not None:
        wanted = [extent * stride for extent, stride in zip(x.shape[2:], window.strides, strict=True)]
    if wanted:
        ops.require(len(wanted) in (window.rank, x.rank), f"its output_shape does not fit {x.type}")
        op = _fitted(op, x.shape[2:], wanted[-window.rank :], extra_before=auto_pad != "SAME_UPPER")

    channels, group_outputs, *kernel = weights.shape
    ops.require(group > 0 and channels % group == 0, f"{group} groups do not divide the weights {weights.type}")
    grouped = ops.reshape(weights, (group, channels // group, group_outputs, *kernel))
    swapped = ops.transpose(grouped, (0, 2, 1, *range(3, grouped.rank)))
    return _filter(op, x, ops.reshape(swapped, (group * group_outputs, channels // group, *kernel)), bias)


def _fitted(op: ops.ConvTranspose, extents: Shape, wanted: Sequence[Extent], extra_before: bool) -> ops.ConvTranspose:
    """Crop a result that is too long at both ends, and lengthen one that is too short at its end."""
    uncropped = replace(op, window=replace(op.window, pads=((0, 0),) * op.window.rank))
    excess = [fixed(have - want) for have, want in zip(uncropped.extents(extents), wanted, strict=True)]
    crops = [max(n, 0) for n in excess]
    pads = tuple(((n + extra_before) // 2, (n + 1 - extra_before) // 2) for n in crops)
    longer = tuple(more + max(-n, 0) for more, n in zip(op.output_padding, excess, strict=True))
    return replace(op, window=replace(op.window, pads=pads), output_padding=longer)


@converts("Col2Im")
def columns_to_image(
    x: Value, image_shape: Value, block_shape: Value, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> Value:
    """A transposed convolution that sends each element of a block to its own tap."""
    extents = known_extents(image_shape, "image shape")
    window = stated_window(known_ints(block_shape, "block shape"), strides, dilations, pads)
    positions, block = window.positions(extents), prod(window.kernel)
    fits = x.rank == 3 and x.shape[1] % block == 0 and x.shape[2] == prod(positions)
    ops.require(fits, f"{x.type} does not hold the blocks {window} of an image of {extents}")
    channels = fixed(x.shape[1]) // block
    limits.reserve(channels + 1, block, block, dtype=x.dtype)
    one_tap_each = np.broadcast_to(np.eye(block, dtype=x.dtype), (channels, block, block))
    weights = constant(one_tap_each.reshape(channels, block, *window.kernel))
    op = ops.ConvTranspose(window, channels)
    unreached = tuple(most(want - have) for want, have in zip(extents, op.extents(positions), strict=True))
    image = _filter(replace(op, output_padding=unreached), ops.reshape(x, (*x.shape[:2], *positions)), weights, None)
    return ops.slice_axes(image, {axis: ops.Span(0, extent) for axis, extent in enumerate(extents, 2)})


def kernel_of(x: Value, weights: Value, kernel_shape: Ints) -> Ints:
    kernel = tuple(map(fixed, weights.shape[2:]))
    ops.require(len(spatial_axes(x)) == len(kernel), f"{x.type} and the weights {weights.type} differ in rank")
    ops.require(tuple(kernel_shape) in ((), kernel), f"its kernel_shape does not match the weights {weights.type}")
    return kernel


def _filter(op: ops.Conv | ops.ConvTranspose, x: Value, weights: Value, bias: Value | None) -> Value:
    bias = bias or constant(np.zeros(fixed(weights.shape[0]), x.dtype))
    return ops.channels_first(op(ops.channels_last(x), ops.channels_last(weights), bias))


@converts("MatMul")
def matmul(a: Value, b: Value) -> Value:
    """A vector counts as a matrix of one row on the left, and of one column on the right."""
    product = ops.MatMul()(ops.unsqueeze(a, [0] * (a.rank == 1)), ops.unsqueeze(b, [1] * (b.rank == 1)))
    return ops.squeeze(product, [-2] * (a.rank == 1) + [-1] * (b.rank == 1))


@converts("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    broadcast: int = 0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    ops.require(a.rank >= 1 and b.rank == 2, f"cannot multiply {a.type} by {b.type}")
    product = matmul(transposed(a) if transA and a.rank > 1 else a, transposed(b) if transB else b)
    if a.dtype.kind != "f" and not (alpha.is_integer() and beta.is_integer()):
        product, c = floating(product), c and floating(c)
    result = _scaled(product, alpha)
    if c is not None and beta != 0:
        result = ops.Add(result, _scaled(c, beta))
        ops.require(result.shape == product.shape, f"cannot add {c.type} to the product {product.type}")
    return cast(result, a.dtype)


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else ops.Mul(x, factor)


converts("Einsum")(einsum)
converts("Det")(determinant)
