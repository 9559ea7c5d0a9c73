"""Quantized layers, as QDQ and as QLinear operators. Their results must match to the bit.

Runtimes reach the real result by different arithmetic, so it must not lie near the middle of two steps. Either the
scale is chosen so that no element does, or all scales are powers of two, which makes even the ties exact.
"""

from math import prod

import numpy as np

from tests.random_graphs.builder import Unfit, require
from tests.random_graphs.layers import elementwise, reductions, shaping, spatial

_FIXED_POINT_ERROR = 3e-4  # In steps: two bytes, times multipliers that are rounded to 20 bits of fraction.


def _is_dyadic(*scales):
    return all((np.frexp(scale)[0] == 0.5).all() for scale in scales)


def _zero_point(b, dtype):
    middle = 128 * (dtype == np.uint8)
    return np.array(middle + b.pick(0, 0, -128, 5, -37, 127), dtype)


def _grid_for(b, y, dtype):
    """It may be too narrow, so that some elements saturate."""
    require(y.largest and y.is_finite)
    scale = y.largest / b.pick(127, 200, 60)
    if y.is_exact and (y.node or b.one_in(2)):
        return np.float32(2 ** np.round(np.log2(scale))), _zero_point(b, dtype)
    values = np.unique(np.concatenate([each.value for each in y.runs], axis=None)).astype(np.float64)
    for candidate in np.float32(scale * b.rng.uniform(0.8, 1.25, 40)):
        if (np.abs(values / candidate % 1 - 0.5) > y.loosest / candidate + _FIXED_POINT_ERROR).all():
            return candidate, _zero_point(b, dtype)
    raise Unfit


def _with_grid(x, grid):
    x.grid = grid
    return x


def quantize(b, y, dtype=None):
    require(not b.rounds_weights)
    grid = _grid_for(b, y, dtype or b.pick(np.int8, np.uint8))
    b.is_quantized = True
    return _with_grid(b.apply("QuantizeLinear", y, *grid), grid)


def quantized_input(b, shape, dtype=None, sizes=None):
    b.is_quantized, dtype = True, dtype or b.pick(np.int8, np.uint8)
    return _with_grid(
        b.input(b.array(shape, dtype), sizes), (np.float32(b.pick(1 / 64, 0.013, 1 / 32)), _zero_point(b, dtype))
    )


def dequantize(b, x):
    return b.apply("DequantizeLinear", x, *x.grid, rounding=0 if _is_dyadic(x.grid[0]) else 1)


def _weights(b, x, shape, axis):
    """Stored weights, their scales and their zero points. On x86, ONNX Runtime needs mixed signs to stay in 7 bits."""
    dtype = b.pick(x.dtype, np.dtype(np.int8))
    stored = b.array(shape, dtype) // (1 if dtype == x.dtype else 2)
    each = shape[axis] if b.one_in(2) else ()
    scale = np.float32(
        2.0 ** -b.rng.integers(7, 10, each) * (1 if _is_dyadic(x.grid[0]) else b.rng.uniform(1, 2, each))
    )
    return stored, scale, np.full(each, b.pick(128, 120) if dtype == np.uint8 else 0, dtype)


def _rounding(*scales):
    return 0 if _is_dyadic(*scales) else 3


def _product(b, x, operator, weights, axis, bias=None, **attributes):
    """The layer in one of its spellings."""
    stored, scale, zero_point = weights
    require(stored.size // stored.shape[axis] < 400)  # Sums stay exact in float32.
    real = [dequantize(b, x), b.apply("DequantizeLinear", *weights, axis=axis)]
    if bias is not None:
        real.append(b.apply("DequantizeLinear", bias, x.grid[0] * scale, axis=0))
    y = b.apply(operator, *real, rounding=_rounding(x.grid[0], scale), **attributes)
    form = b.pick("QDQ", "QDQ", "QLinear", "QLinear", "clamped", "open", "Integer")
    if form == "QLinear":
        grid = _grid_for(b, y, x.dtype)
        operands = [x, *x.grid, *weights, *grid, *([] if bias is None else [bias])]
        return _with_grid(b.apply(f"QLinear{operator}", *operands, **attributes), grid)
    if form == "Integer":
        return b.apply(f"{operator}Integer", x, stored, x.grid[1], zero_point.flat[0], **attributes)
    if form == "open":  # Not bare, or a later constant would be rounded into the int32 bias.
        return b.apply("Softsign", y, **elementwise.SMOOTH)
    return quantize(b, elementwise.relu(b, y) if form == "clamped" else y, b.pick(x.dtype, x.dtype, None))


def conv(b, x):
    require(x.rank in (3, 4))
    shape, attributes = spatial.filters(b, x)
    require(prod(shape) * x.size // x.shape[1] < 2_000_000)
    bias = None if b.one_in(4) else b.rng.integers(-3000, 3000, shape[0], np.int32)
    return _product(b, x, "Conv", _weights(b, x, shape, 0), 0, bias, **attributes)


def depthwise(b, x):
    require(x.rank == 4)
    attributes = spatial.same(x, b.pick(3, 3, 5), b.pick(1, 2))
    weights = _weights(b, x, (x.shape[1], 1, *attributes["kernel_shape"]), 0)
    return _product(
        b, x, "Conv", weights, 0, b.rng.integers(-999, 999, x.shape[1], np.int32), group=x.shape[1], **attributes
    )


def matmul(b, x):
    require(x.rank > 1)
    return _product(b, x, "MatMul", _weights(b, x, (x.shape[-1], spatial.channels(b)), 1), 1)


def binary(b, x):
    earlier = [y for y in b.results if y.grid and y.shape == x.shape and y.dtype == x.dtype]
    other = (
        b.pick(*earlier)
        if earlier and not b.one_in(3)
        else quantized_input(b, b.broadcast_shape(x, is_input=True), x.dtype)
    )
    operator, reals = b.pick("Add", "Add", "Mul", "Sub", "Max", "Concat"), [dequantize(b, x), dequantize(b, other)]
    if operator == "Concat":
        return quantize(b, b.apply("Concat", *reals, axis=b.axis(x)), x.dtype)
    if operator in ("Add", "Mul") and b.one_in(3):  # These round their ties in a way of their own.
        grid = _grid_for(b, b.apply(operator, *reals, rounding=3), x.dtype)
        operands = [x, *x.grid, other, *other.grid, *grid]
        return _with_grid(b.apply(f"QLinear{operator}", *operands, domain="com.microsoft"), grid)
    return quantize(b, b.apply(operator, *reals, rounding=_rounding(x.grid[0], other.grid[0])), x.dtype)


def through_float(b, x):
    layer = b.pick(
        *(elementwise.activation, elementwise.activation, elementwise.affine, elementwise.function),
        *(spatial.average_pool, spatial.max_pool, spatial.resize, shaping.move, reductions.softmax, reductions.reduce),
    )
    y = layer(b, dequantize(b, x))
    require(y.dtype == np.float32)
    return quantize(b, y, b.pick(x.dtype, x.dtype, None))


def on_one_grid(b, x):
    """Layers that pick elements, between a dequantization and its inverse or on the bytes themselves."""
    layer = b.pick(spatial.max_pool, shaping.transpose, shaping.reshape, shaping.slice_, shaping.gather)
    if b.one_in(2):
        return _with_grid(layer(b, x), x.grid)
    return _with_grid(b.apply("QuantizeLinear", layer(b, dequantize(b, x)), *x.grid), x.grid)
