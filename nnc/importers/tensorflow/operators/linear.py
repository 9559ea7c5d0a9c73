"""Convolutions and matrix products. Filters are [*kernel, inputs, outputs]."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnc import ops
from nnc.importers import layers, linear_algebra, resizing
from nnc.importers.layers import backward_conv, batch_matmul
from nnc.importers.linear_algebra import einsum
from nnc.importers.operands import cast, extents, require_rank
from nnc.importers.source import Converter
from nnc.importers.tensorflow.operators.images import is_channels_first, padded, spatial
from nnc.importers.tensorflow.operators.tensors import mirror_pad
from nnc.ir import Extent, Value, fixed

_Ints = Sequence[int]


def _window(kernel: Sequence[Extent], strides: _Ints, dilations: _Ints, data_format: str) -> ops.Window:
    return ops.Window.of(kernel, spatial(strides, data_format, 1), spatial(dilations, data_format, 1))


def _convolution(is_depthwise: bool) -> Callable[..., Value]:
    def convert(
        x: Value,
        weights: Value,
        *,
        strides: _Ints,
        dilations: _Ints,
        padding: str,
        data_format: str,
        explicit_paddings: _Ints = (),
    ) -> Value:
        *kernel, inputs, outputs = weights.shape
        if is_depthwise:
            weights = ops.reshape(weights, (*kernel, 1, inputs * outputs))
        filters = ops.transpose(weights, (-1, *range(weights.rank - 1)))

        def convolve(image: Value) -> Value:
            """Filters with fewer channels than the input are the only sign of a grouped convolution."""
            window = _window(kernel, strides, dilations, data_format)
            window = padded(window, image.shape[1:-1], padding, explicit_paddings, data_format)
            groups = max(fixed(image.shape[-1] // filters.shape[-1]), 1)
            return ops.Conv(window, groups)(image, filters, layers.bias_or_zeros(None, filters))

        return layers.in_layout(x, is_channels_first(data_format), convolve)

    return convert


def _conv(
    x: Value,
    weights: Value,
    *,
    strides: _Ints,
    dilations: _Ints,
    padding: str,
    data_format: str,
    explicit_paddings: _Ints,
    groups: int,
) -> Value:
    """The filters imply `groups`."""
    window = {"strides": strides, "dilations": dilations or [1] * x.rank, "explicit_paddings": explicit_paddings}
    return _convolution(is_depthwise=False)(x, weights, padding=padding, data_format=data_format, **window)


def _mirrored_conv(x: Value, paddings: Value, weights: Value, *, mode: str, strides: _Ints, padding: str) -> Value:
    """This and the next are what optimize_for_inference fuses."""
    window = {"strides": strides, "dilations": [1] * 4, "padding": padding, "data_format": "NHWC"}
    return _convolution(is_depthwise=False)(mirror_pad(x, paddings, mode=mode), weights, **window)


def _resized_conv(
    x: Value, size: Value, *operands: Value, resize_align_corners: bool, mode: str, strides: _Ints, padding: str
) -> Value:
    resized = resizing.resizer(resizing.bilinear)(x, size, align_corners=resize_align_corners)
    return _mirrored_conv(resized, *operands, mode=mode, strides=strides, padding=padding)


def _conv_backprop_input(
    sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: _Ints,
    dilations: _Ints,
    padding: str,
    data_format: str,
    explicit_paddings: _Ints = (),
) -> Value:
    """`sizes` is the result's shape, or only its spatial part."""
    shape, (*kernel, group_outputs, _) = extents(sizes, "result's shape"), weights.shape
    result = tuple(shape if len(shape) == len(kernel) else spatial(shape, data_format))
    outputs = group_outputs if len(shape) == len(kernel) else shape[1 if is_channels_first(data_format) else -1]
    groups = fixed(outputs // group_outputs)
    filters = layers.transposed_filters(ops.transpose(weights, (-1, *range(weights.rank - 1))), groups)
    window = padded(_window(kernel, strides, dilations, data_format), result, padding, explicit_paddings, data_format)

    def convolve(image: Value) -> Value:
        for positions, extent in zip(window.positions(result), image.shape[1:-1], strict=True):
            ops.require_equal(positions, extent, f"its result {shape} does not fit {x.type}")
        conv = backward_conv(window, image.shape[1:-1], result, groups)
        return conv(image, filters, layers.bias_or_zeros(None, filters))

    return layers.in_layout(x, is_channels_first(data_format), convolve)


def _depthwise_backprop_input(
    sizes: Value,
    weights: Value,
    x: Value,
    *,
    strides: _Ints,
    dilations: _Ints,
    padding: str,
    data_format: str,
    explicit_paddings: _Ints,
) -> Value:
    require_rank(weights, 4, "filter")
    grouped = ops.reshape(weights, (*weights.shape[:2], 1, -1))
    window: dict[str, Any] = {"strides": strides, "dilations": dilations, "explicit_paddings": explicit_paddings}
    return _conv_backprop_input(sizes, grouped, x, padding=padding, data_format=data_format, **window)


def _cross(a: Value, b: Value) -> Value:
    ops.require(a.shape == b.shape and a.shape[-1:] == (3,), f"{a.type} and {b.type} are not vectors of 3")
    (ax, ay, az), (bx, by, bz) = (ops.split(x, -1, [1, 1, 1]) for x in (a, b))
    minors = (ay, bz, az, by), (az, bx, ax, bz), (ax, by, ay, bx)
    return ops.concat([ops.Sub(ops.Mul(p, q), ops.Mul(r, s)) for p, q, r, s in minors], -1)


def _bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return ops.Add(x, layers.per_channel(bias, x, is_channels_first(data_format)))


def _matmul(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return batch_matmul(a, b, adjoint_lhs=transpose_a, adjoint_rhs=transpose_b)


def _batch_matmul(a: Value, b: Value, *, adj_x: bool, adj_y: bool) -> Value:
    return batch_matmul(a, b, adjoint_lhs=adj_x, adjoint_rhs=adj_y)


CONVERTERS: dict[str, Converter] = {
    "Conv": _conv,
    "Conv2D": _convolution(is_depthwise=False),
    "Conv3D": _convolution(is_depthwise=False),
    "DepthwiseConv2dNative": _convolution(is_depthwise=True),
    "Conv2DBackpropInput": _conv_backprop_input,
    "Conv3DBackpropInputV2": _conv_backprop_input,
    "DepthwiseConv2dNativeBackpropInput": _depthwise_backprop_input,
    "FusedPadConv2D": _mirrored_conv,
    "FusedResizeAndPadConv2D": _resized_conv,
    "BiasAdd": _bias_add,
    "BiasAddV1": _bias_add,
    "MatMul": _matmul,
    "BatchMatMul": _batch_matmul,
    "BatchMatMulV2": _batch_matmul,
    "BatchMatMulV3": lambda a, b, *, Tout, adj_x, adj_y: _batch_matmul(
        cast(a, np.dtype(Tout)), cast(b, np.dtype(Tout)), adj_x=adj_x, adj_y=adj_y
    ),
    "Cross": _cross,
    "Einsum": einsum,
    "MatrixDeterminant": linear_algebra.determinant,
    "MatrixInverse": lambda x, *, adjoint: linear_algebra.inverse(layers.transposed(x) if adjoint else x),
    "MatrixSolve": lambda x, right, *, adjoint: linear_algebra.solve(layers.transposed(x) if adjoint else x, right),
}
