"""Quantized operators. Those with scales are their float operator between Dequantize and Quantize."""

from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.operators import linear
from nnc.importers.onnx.operators.common import Ints, auto_padded, converts, scalar, stated_window
from nnc.importers.onnx.tensors import element_type, narrow_bits
from nnc.importers.operands import cast, with_rank
from nnc.ir import FLOAT32, INT32, DType, Value, constant, divide_up, fixed, limits
from nnc.ops.checks import replaced
from nnc.ops.low_bit import dequantize_blocks
from nnc.ops.quantizing import has_integer_kernel, integer_conv

UINT8 = np.dtype(np.uint8)


def _broadcastable(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point, ready to broadcast against x."""
    if parameter.size == 1 and not block_size:
        return ops.reshape(parameter, ())
    axis = 0 if x.rank == 1 else ops.normalize_axis(axis, x.rank)
    ops.require(block_size >= 0, f"its block size {block_size} is negative")
    fitting = replaced(x.shape, axis, divide_up(x.shape[axis], block_size)) if block_size else (x.shape[axis],)
    ops.require(parameter.shape == fitting, f"{parameter.type} does not fit axis {axis} of {x.type}")
    if block_size:
        return ops.Gather(axis)(parameter, limits.arange(fixed(x.shape[axis]), INT32) // block_size)
    return with_rank(parameter, x.rank - axis)


def _zero(zero_point: Value | None, dtype: DType) -> Value:
    """Equal zero points count as one."""
    if zero_point is None:
        return constant(0, dtype)
    if zero_point.data is not None and len(distinct := np.unique(zero_point.data)) == 1:
        return constant(distinct[0])
    return zero_point


def _grid(x: Value, scale: Value, zero: Value, axis: int, block_size: int) -> tuple[Value, Value]:
    return _broadcastable(cast(scale, FLOAT32), x, axis, block_size), _broadcastable(
        zero, x, axis, block_size if zero.rank else 0
    )


@converts("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # Only for 8-bit floats.
) -> Value:
    if precision and element_type(precision, "its division") != FLOAT32:
        raise Unsupported("nnc quantizes with a division in float32")
    if zero_point and (bits := narrow_bits(zero_point.dtype)):
        raise Unsupported(f"it quantizes to {bits} bits, which nnc has only for stored weights")
    zero = _zero(zero_point, element_type(output_dtype) if output_dtype else UINT8)
    ops.require(not output_dtype or zero.dtype == element_type(output_dtype), "its zero point is not of output_dtype")
    return ops.Quantize()(cast(x, FLOAT32), *_grid(x, scale, zero, axis, block_size))


@converts("DequantizeLinear")
def dequantize(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    zero = _zero(zero_point, x.dtype)
    if block_size and all(each.data is not None for each in (x, scale, zero)):
        axis = 0 if x.rank == 1 else ops.normalize_axis(axis, x.rank)
        real = dequantize_blocks(x, cast(scale, FLOAT32), zero, axis, block_size)
    else:
        real = ops.Dequantize()(x, *_grid(x, scale, zero, axis, block_size))
    return cast(real, element_type(output_dtype)) if output_dtype else real


def real_matrices(x: Value, scale: Value, zero_point: Value | None, axis: int) -> Value:
    """A vector of scales lies along `axis`, the rows or the columns. One of higher rank broadcasts as it is."""
    grid = (_for_matrices(parameter, x, axis) for parameter in (scale, _zero(zero_point, x.dtype)))
    return ops.Dequantize()(x, *grid)


def _for_matrices(parameter: Value, x: Value, axis: int) -> Value:
    return parameter if parameter.rank > 1 and parameter.size > 1 else _broadcastable(parameter, x, axis)


def real_bias(bias: Value, input_scale: Value, weight_scale: Value) -> Value:
    """An int32 bias is in steps of the products."""
    scale = ops.Mul(scalar(input_scale, "input scale"), weight_scale)
    return ops.Dequantize()(bias, ops.reshape(scale, () if scale.size == 1 else [-1]), constant(0, INT32))


@converts("QLinearConv")
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    operands = dequantize(x, x_scale, x_zero_point), dequantize(w, w_scale, w_zero_point, axis=0)
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    offsets = bias and real_bias(bias, x_scale, w_scale)
    result = linear.conv(*operands, offsets, group=group, kernel_shape=kernel_shape, **window)
    return quantize(result, y_scale, y_zero_point)


@converts("QLinearMatMul")
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    product = linear.matmul(real_matrices(a, a_scale, a_zero_point, -2), real_matrices(b, b_scale, b_zero_point, -1))
    return quantize(product, y_scale, y_zero_point, axis=-2)


@converts("ConvInteger")
def conv_integer(
    x: Value,
    w: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = stated_window(linear.kernel_of(x, w, kernel_shape), strides, dilations, pads)
    conv = ops.Conv(auto_padded(window, x.shape[2:], auto_pad), group)
    zeros = scalar(_zero(x_zero_point, x.dtype), "input zero point"), _broadcastable(_zero(w_zero_point, w.dtype), w, 0)
    return ops.channels_first(_sum_of_products(conv, ops.channels_last(x), ops.channels_last(w), *zeros))


def _sum_of_products(conv: ops.Conv, x: Value, weights: Value, x_zero: Value, weight_zero: Value) -> Value:
    """conv(x - z, w) == conv(x, w) - z * sum(w) if x is padded with z, which serves a z that is known only later."""
    _require_bytes((x, x_zero), (weights, weight_zero))
    if weights.data is None or weight_zero.data is None or not has_integer_kernel(conv):
        exact = np.dtype(np.float64)
        centred = (ops.Sub(cast(v, exact), cast(zero, exact)) for v, zero in ((x, x_zero), (weights, weight_zero)))
        return cast(conv(*centred, np.zeros(weights.shape[0], exact)), INT32)
    if x_zero.data is not None:
        return integer_conv(conv, x, int(x_zero.data), weights.data, weight_zero.data)
    window = conv.window
    padded = ops.pad(x, [(0, 0), *window.pads, (0, 0)], fill=x_zero)
    unpadded = ops.Conv(ops.Window.of(window.kernel, window.strides, window.dilations), conv.groups)
    totals = (weights.data.astype(INT32) - weight_zero.data).reshape(weights.shape[0], -1).sum(axis=1, dtype=INT32)
    sums = integer_conv(unpadded, padded, 0, weights.data, weight_zero.data)
    return ops.Sub(sums, ops.Mul(cast(x_zero, INT32), totals))


@converts("MatMulInteger")
def matmul_integer(a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None) -> Value:
    a_zero, b_zero = (
        _for_matrices(_zero(a_zero_point, a.dtype), a, -2),
        _for_matrices(_zero(b_zero_point, b.dtype), b, -1),
    )
    _require_bytes((a, a_zero), (b, b_zero))
    if b.data is None or b_zero.data is None or b.rank != 2 or a.rank < 2 or a_zero.rank:
        return linear.matmul(*(ops.Sub(cast(x, INT32), cast(zero, INT32)) for x, zero in ((a, a_zero), (b, b_zero))))
    ones = (1,) * (a.rank - 2)
    weights = ops.reshape(ops.transpose(b, (1, 0)), (b.shape[1], *ones, b.shape[0]))
    weight_zero = ops.reshape(b_zero, (-1, *ones, 1))
    return _sum_of_products(ops.Conv(ops.Window.of(ones)), a, weights, a_zero, weight_zero)


def _require_bytes(*operands: tuple[Value, Value]) -> None:
    for x, zero in operands:
        fits = x.dtype in ops.BYTES and zero.dtype == x.dtype
        ops.require(fits, f"{x.type} and its zero point {zero.type} are not of one 8-bit type")


@converts("DynamicQuantizeLinear")
def quantize_dynamically(x: Value) -> list[Value]:
    """The range is x's own, widened to hold 0."""
    flat = ops.reshape(x, [-1])
    low = ops.Min(ops.reshape(ops.Reduce("min", (0,))(flat), ()), 0)
    span = ops.Sub(ops.Max(ops.reshape(ops.Reduce("max", (0,))(flat), ()), 0), low)
    scale = ops.Where(ops.Equal(span, 0), 1, ops.Div(span, 255))
    zero_point = ops.Quantize()(ops.Neg(low), scale, constant(0, UINT8))
    return [ops.Quantize()(x, scale, zero_point), scale, zero_point]
