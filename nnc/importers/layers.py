"""Layers that several frameworks define alike. Images are channels-last, and sequences [steps, batch, features]."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import require_rank, with_rank
from nnc.ir import (
    INT64,
    DType,
    Extent,
    Operand,
    Shape,
    Value,
    constant,
    is_positive,
    least,
    limits,
    maximum,
    minimum,
    most,
)

Activation = Callable[[Value], Value]


def in_layout(x: Value, is_channels_first: bool, layer: Callable[[Value], Value]) -> Value:
    """Applies a channels-last layer to x, whichever layout it has."""
    ops.require(x.rank >= 2, f"its input {x.type} has no channels")
    return ops.channels_first(layer(ops.channels_last(x))) if is_channels_first else layer(x)


def per_channel(values: Value, x: Value, is_channels_first: bool = True) -> Value:
    """One value for each channel, or one for all, ready to broadcast against x."""
    channels = x.shape[1 if is_channels_first and x.rank > 1 else -1]
    ops.require(values.size in (1, channels), f"{values.type} does not fit the {channels} channels of {x.type}")
    return with_rank(ops.reshape(values, [values.size]), max(x.rank - 1, 1) if is_channels_first else 1)


def places_along(extent: Extent, axis: int, rank: int, dtype: DType = INT64) -> Value:
    """0 to extent - 1 along one of `rank` axes, for broadcasting."""
    return ops.reshape(ops.arange(extent, dtype), (extent if k == axis else 1 for k in range(rank)))


def batch_norm(x: Value, scale: Operand, bias: Operand, mean: Value, variance: Value, epsilon: float) -> Value:
    factor = ops.Div(scale, ops.Sqrt(ops.Add(variance, epsilon)))
    return ops.Add(ops.Mul(x, factor), ops.Sub(bias, ops.Mul(mean, factor)))


def normalized_groups(x: Value, groups: int, epsilon: float) -> Value:
    """[batch, channels, ...] as [batch, groups, channels / groups, ...], with each group normalized."""
    ops.require(x.rank >= 2 and groups > 0 and x.shape[1] % groups == 0, f"{groups} groups do not divide {x.type}")
    grouped = ops.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    return ops.Normalize(tuple(range(2, grouped.rank)), epsilon)(grouped)


def local_response_norm(x: Value, axis: int, size: int, bias: float, alpha: float, beta: float) -> Value:
    """x / (bias + alpha * the sum of the squares of `size` neighbours) ** beta. An odd one out comes after."""
    ops.require(size > 0, f"its window of {size} channels must not be empty")
    channels = x.shape[axis]
    before, after = min((size - 1) // 2, most(channels)), min(size // 2, most(channels))
    squares = ops.pad(ops.Mul(x, x), [(before, after) if k == axis else (0, 0) for k in range(x.rank)])
    limits.require_steps(2 * (before + after))
    terms = (ops.slice_axes(squares, {axis: slice(k, k + channels)}) for k in range(before + after + 1))
    return ops.Mul(x, ops.Pow(ops.Add(ops.Mul(reduce(ops.Add, terms), alpha), bias), -beta))


def cumulative(
    x: Value, axis: int, combine: Callable[[Value, Value], Value], neutral: float, exclusive: int = 0, reverse: int = 0
) -> Value:
    """Each step doubles the number of elements that every position has taken in."""
    axis = ops.normalize_axis(axis, x.rank)

    def shifted(value: Value, wanted: int) -> Value:
        distance = minimum(wanted, x.shape[axis])
        ends = (-distance, distance) if reverse else (distance, -distance)
        return ops.pad(value, [ends if k == axis else (0, 0) for k in range(x.rank)], fill=neutral)

    result = shifted(x, 1) if exclusive else x
    for step in range(max(most(x.shape[axis]) - 1, 0).bit_length()):
        result = combine(result, shifted(result, 2**step))
    return result


def bias_or_zeros(bias: Value | None, weights: Value) -> Operand:
    return np.zeros(weights.shape[0], weights.dtype) if bias is None else bias


def transposed_filters(weights: Value, groups: int) -> Value:
    """[inputs, *kernel, outputs / groups] as [outputs, *kernel, inputs / groups]."""
    inputs, *kernel, outputs = weights.shape
    ops.require(groups > 0 and inputs % groups == 0, f"{groups} groups do not divide {inputs} channels")
    grouped = ops.reshape(weights, (groups, inputs // groups, prod(kernel), outputs))
    return ops.reshape(ops.transpose(grouped, (0, 3, 2, 1)), (groups * outputs, *kernel, inputs // groups))


def as_matrix(x: Value, axis: int) -> Value:
    """The axes before `axis` become the rows, and the others the columns."""
    axis = axis if axis == x.rank else ops.normalize_axis(axis, x.rank)
    return ops.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


def tile_axis(x: Value, axis: int, count: Extent) -> Value:
    return ops.tile(x, [count if k == ops.normalize_axis(axis, x.rank) else 1 for k in range(x.rank)])


def dense(x: Value, axis: int, weights: Value, bias: Value | None) -> Value:
    """Weights [outputs, inputs] replace the axes from `axis` on."""
    rows = ops.Conv(ops.Window.of(()))(as_matrix(x, axis), weights, bias_or_zeros(bias, weights))
    return ops.reshape(rows, (*x.shape[:axis], weights.shape[0]))


def transposed(matrices: Value) -> Value:
    return ops.transpose(matrices, (*range(matrices.rank - 2), -1, -2))


def batch_matmul(a: Value, b: Value, *, adjoint_lhs: bool = False, adjoint_rhs: bool = False) -> Value:
    return ops.MatMul()(transposed(a) if adjoint_lhs else a, transposed(b) if adjoint_rhs else b)


def rounded_up(window: ops.Window, extents: Shape, each_axis_alone: bool = False) -> ops.Window:
    """Caffe's pooling: one more position where pixels are left over, unless it would start in the padding.

    Caffe leaves that one out only if some axis is padded, and Caffe2 only if the position's own axis is.
    """
    pads = []
    for extent, kernel, stride, (pad, _) in zip(extents, window.kernel, window.strides, window.pads, strict=True):
        last_start = -((kernel - extent - 2 * pad) // stride) * stride
        if (is_outside := is_positive(last_start - extent - pad + 1)) != 0:
            if not (pad if each_axis_alone else window.is_padded):
                raise Unsupported("its last window lies outside the image, where Caffe's result has no meaning")
            last_start -= stride * is_outside
        pads.append((pad, maximum(last_start + kernel - extent - pad, pad)))
    return replace(window, pads=tuple(pads))


def argmax_indices(x: Value, maxima: Value, window: ops.Window, column_major: bool = False) -> Value:
    """The flat index of each window's first maximum in its own plane. Here the channels come first."""
    extents = x.shape[2:]
    in_plane = ops.reshape(ops.arange(prod(extents)), extents[::-1] if column_major else extents)
    in_plane = ops.transpose(in_plane, reversed(range(window.rank))) if column_major else in_plane
    padded, padded_places = ops.pad(x, ((0, 0), (0, 0), *window.pads)), ops.pad(in_plane, window.pads, fill=-1)
    limits.require_steps(prod(window.kernel))
    found = constant(0, INT64)
    for tap in reversed(list(np.ndindex(window.kernel))):
        axes = zip(tap, window.dilations, maxima.shape[2:], window.strides, strict=True)
        spans = [ops.Span(k * dilation, positions, stride) for k, dilation, positions, stride in axes]
        candidates = ops.slice_axes(padded, dict(enumerate(spans, 2)))
        places = ops.slice_axes(padded_places, dict(enumerate(spans)))
        found = ops.Where(ops.And(ops.Equal(candidates, maxima), ops.LessEqual(0, places)), places, found)
    return found


def shuffle_channels(x: Value, groups: int) -> Value:
    grouped = ops.reshape(x, (*x.shape[:-1], groups, -1))
    return ops.reshape(transposed(grouped), x.shape)


def backward_conv(forward: ops.Window, extents: Shape, result: Sequence[Extent], groups: int = 1) -> ops.ConvTranspose:
    """The result starts where the forward convolution's padding would end, and is cut or lengthened to its shape."""
    before = [skipped for skipped, _ in forward.pads]
    whole = ops.ConvTranspose(replace(forward, pads=((0, 0),) * forward.rank)).extents(extents)
    surplus = [n - skipped - kept for n, skipped, kept in zip(whole, before, result, strict=True)]
    missing = [max(-least(n), 0) for n in surplus]
    pads = tuple((skipped, n + more) for skipped, n, more in zip(before, surplus, missing, strict=True))
    lengthened = tuple(missing) if any(missing) else ()
    return ops.ConvTranspose(replace(forward, pads=pads), groups, lengthened)


def input_projection(x: Value, weights: Value, bias: Value | None) -> Value:
    """The input's share of the gates, for all steps in one dense layer. The weights are [gates * units, features]."""
    require_rank(x, 3)
    require_rank(weights, 2, "input weights")
    return dense(x, 2, weights, bias)


def zeros(*shape: Extent) -> Value:
    return ops.broadcast_to(constant(0, "float32"), shape)


def swap_time_and_batch(x: Value) -> Value:
    return ops.transpose(x, (1, 0, *range(2, x.rank)))


def clipped(bound: float | None) -> Activation:
    """To [-bound, bound]. Formats say 0, or less, for no bound."""
    return (lambda x: ops.clip(x, -bound, bound)) if bound and bound > 0 else (lambda x: x)


def composed(*activations: Activation) -> ops.Formula:
    def apply(x: Value) -> Value:
        for activation in activations:
            x = activation(x)
        return x

    return ops.activation_formula(apply)


def reordered(x: Value, gates: str, wanted: str) -> Value:
    """The first axis has one equal part for each letter of `gates`; the result has those of `wanted`."""
    ops.require(x.rank > 0 and x.shape[0] % len(gates) == 0, f"{x.type} does not hold {len(gates)} gates")
    parts = dict(zip(gates, ops.split(x, 0, [x.shape[0] // len(gates)] * len(gates)), strict=True))
    return x if gates == wanted else ops.concat([parts[gate] for gate in wanted], 0)
