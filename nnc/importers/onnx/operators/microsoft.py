"""The operators of the domain com.microsoft that ONNX Runtime's quantizer writes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from nnc import ops
from nnc.importers.layers import as_matrix
from nnc.importers.onnx.operators import linear, microsoft_attention, pooling, recurrent
from nnc.importers.onnx.operators.common import Ints, distinct_axes, spatial_axes
from nnc.importers.onnx.operators.quantized import (
    dequantize,
    matmul_integer,
    quantize,
    quantize_dynamically,
    real_bias,
    real_matrices,
)
from nnc.importers.operands import cast, require_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, Value

DOMAIN = "com.microsoft"
_DEPTH_THAT_FITS_INT32 = 2**15  # Of a sum of products of up to 255 * 255.

# Each tensor is followed by its scale and its zero point, which may be omitted.
Given = Value | None


def _real(x: Given, scale: Given, zero_point: Given) -> Value:
    ops.require(x is not None and scale is not None, "an operand or its scale is missing")
    assert x is not None and scale is not None
    return dequantize(x, scale, zero_point)


def _like(x: Given, result: Value, scale: Given, zero_point: Given) -> Value:
    """The result, in x's type."""
    ops.require(scale is not None, "the scale of its result is missing")
    assert x is not None and scale is not None
    return quantize(result, scale, zero_point or ops.Cast(x.dtype)(0))


def _unary(function: Callable[[Value], Value], x: Given, *grids: Given) -> Value:
    x_scale, x_zero_point, scale, zero_point = (*grids, None)[:4] if len(grids) == 3 else grids
    return _like(x, function(_real(x, x_scale, x_zero_point)), scale, zero_point)


def _binary(function: ops.Function) -> Converter:
    def convert(
        a: Given,
        a_scale: Given,
        a_zero: Given,
        b: Given,
        b_scale: Given,
        b_zero: Given,
        scale: Given,
        zero: Given = None,
    ) -> Value:
        return _like(a, function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero)

    return convert


def _spatial(function: Callable[[Value], Value], channels_last: int, operands: tuple[Given, ...]) -> Value:
    if channels_last:
        return _unary(lambda x: ops.channels_last(function(ops.channels_first(x))), *operands)
    return _unary(function, *operands)


def _average_pool(
    *operands: Given,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    def pool(x: Value) -> Value:
        return pooling.average_pool(
            x,
            kernel_shape=kernel_shape,
            auto_pad=auto_pad,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            pads=pads,
            strides=strides,
        )

    return _spatial(pool, channels_last, operands)


def _global_average_pool(*operands: Given, channels_last: int = 0) -> Value:
    return _spatial(lambda x: ops.Reduce("mean", spatial_axes(x))(x), channels_last, operands)


def _mean(*operands: Given, axes: Ints, keepdims: int = 1) -> Value:
    def mean(x: Value) -> Value:
        reduced = distinct_axes(axes or range(x.rank), x.rank)
        result = ops.Reduce("mean", tuple(reduced))(x)
        return result if keepdims else ops.squeeze(result, reduced)

    return _unary(mean, *operands)


def _softmax(*operands: Given, opset: int, axis: int = -1) -> Value:
    """Before opset 13, every axis from `axis` on belongs to one line."""

    def softmax(x: Value) -> Value:
        if opset >= 13:
            return ops.Softmax(ops.normalize_axis(axis, x.rank))(x)
        return ops.reshape(ops.Softmax(1)(as_matrix(x, axis)), x.shape)

    return _unary(softmax, *operands)


def _concat(scale: Given, zero_point: Given, *operands: Given, axis: int) -> Value:
    parts = [_real(*operands[k : k + 3]) for k in range(0, len(operands), 3)]
    return _like(operands[0], ops.concat(parts, axis), scale, zero_point)


def _where(condition: Value, *operands: Given) -> Value:
    ops.require(condition is not None, "its condition is missing")
    return _like(operands[0], ops.Where(condition, _real(*operands[:3]), _real(*operands[3:6])), *operands[6:])


def _gemm(
    a: Value,
    a_scale: Value,
    a_zero_point: Given,
    b: Value,
    b_scale: Value,
    b_zero_point: Given = None,
    c: Given = None,
    scale: Given = None,
    zero_point: Given = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """Its bias is in steps of the scaled products. Without a scale, the result stays float."""
    left = _real(a, a_scale, a_zero_point)
    ops.require(b is not None and b_scale is not None, "its weights or their scale are missing")
    right = real_matrices(b, b_scale, b_zero_point, 0 if transB else 1)
    bias = c and real_bias(c, a_scale, b_scale)
    result = linear.gemm(left, right, bias, transA=transA, transB=transB)
    result = result if alpha == 1 else ops.Mul(result, alpha)
    return result if scale is None else _like(a, result, scale, zero_point)


def _matmul_to_float(
    a: Value, b: Value, a_scale: Value, b_scale: Value, a_zero: Given = None, b_zero: Given = None, bias: Given = None
) -> Value:
    ops.require(None not in (a, b, a_scale, b_scale), "an operand or its scale is missing")
    ops.require(a.rank > 0 and a.shape[-1:] == b.shape[-2:][:1], f"cannot multiply {a.type} by {b.type}")

    def product(start: int) -> Value:
        part = slice(start, start + _DEPTH_THAT_FITS_INT32)
        factors = ops.slice_axes(a, {a.rank - 1: part}), ops.slice_axes(b, {max(b.rank - 2, 0): part})
        return cast(matmul_integer(*factors, a_zero, b_zero), FLOAT32)

    total = reduce(ops.Add, map(product, range(0, max(a.shape[-1], 1), _DEPTH_THAT_FITS_INT32)))
    result = ops.Mul(total, ops.Mul(a_scale, b_scale))
    return result if bias is None else ops.Add(result, bias)


def _dynamic_matmul(a: Value, b: Value, b_scale: Value, b_zero_point: Given = None, bias: Given = None) -> Value:
    ops.require(a is not None, "its input is missing")
    stored, scale, zero_point = quantize_dynamically(a)
    return _matmul_to_float(stored, b, scale, b_scale, zero_point, b_zero_point, bias)


def _dynamic_lstm(x: Value, w: Value, r: Value, *operands: Given, **attributes: Any) -> list[Value]:
    """Its weights are LSTM's transposed, with a grid for each direction or each column. It runs in float."""
    grids = operands[5:]
    ops.require(len(grids) == 4 and None not in (x, w, r, *grids), "an operand, a scale or a zero point is missing")

    def real(stored: Value, *grid: Given) -> Value:
        require_rank(stored, 3, "weights")
        spread = (ops.reshape(each, (stored.shape[0], -1, 1)) for each in grid if each)
        return ops.Dequantize()(ops.transpose(stored, (0, 2, 1)), *spread)

    return recurrent.lstm(x, real(w, *grids[:2]), real(r, *grids[2:]), *operands[:5], **attributes)


def _attention(
    x: Value,
    weights: Value,
    bias: Given,
    scale: Value,
    weight_scale: Value,
    mask: Given = None,
    zero_point: Given = None,
    weight_zero_point: Given = None,
    past: Given = None,
    **attributes: Any,
) -> list[Given]:
    """Only its projection is quantized."""
    packed = _matmul_to_float(x, weights, scale, weight_scale, zero_point, weight_zero_point, bias)
    return microsoft_attention.packed_attention(packed, mask, past, **attributes)


def _embed_layer_norm(words: Value, segments: Given, *operands: Given, epsilon: float = 1e-12) -> list[Value]:
    """Three tables, a gain and a shift; the mask; and then the scales of those five, and their zero points."""
    ops.require(len(operands) == 16, "a scale or a zero point is missing")
    stored = zip(operands[:5], operands[6:11], operands[11:], strict=True)
    real: list[Any] = [x and _real(x, *grid) for x, *grid in stored]
    return microsoft_attention.embed_layer_norm(words, segments, *real, *operands[5:6], epsilon=epsilon)[:2]


CONVERTERS: dict[str, Converter] = {
    **microsoft_attention.CONVERTERS,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLSTM": _dynamic_lstm,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulIntegerToFloat": _matmul_to_float,
    "QAttention": _attention,
    "QEmbedLayerNormalization": _embed_layer_norm,
    "QGemm": _gemm,
    "QLinearAdd": _binary(ops.Add),
    "QLinearAveragePool": _average_pool,
    "QLinearConcat": _concat,
    "QLinearGlobalAveragePool": _global_average_pool,
    "QLinearLeakyRelu": lambda *operands, alpha=0.01: _unary(lambda x: ops.PRelu(x, alpha), *operands),
    "QLinearMul": _binary(ops.Mul),
    "QLinearReduceMean": _mean,
    "QLinearSigmoid": lambda *operands: _unary(ops.Sigmoid, *operands),
    "QLinearSoftmax": _softmax,
    "QLinearWhere": _where,
    "QuantizeLinear": quantize,
}
