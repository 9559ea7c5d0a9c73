"""Convolutions, pools and resizes of channels-first floats, alone and in the blocks that networks are made of."""

from math import prod

import numpy as np

from tests.random_graphs.builder import require
from tests.random_graphs.layers import elementwise, shaping
from tests.random_graphs.tensors import magnitudes

_MOST_PRODUCTS = 3_000_000
WINOGRAD_ROUNDING = 16


def channels(b):
    return b.pick(4, 1, 2, 3, 5, 8, 8, 12, 16, 16, 17, 24, 32, 35)


def image_extents(x):
    require(3 <= x.rank <= 5 and x.is_fixed(1) and all(x.least_shape[1:]))
    return x.shape[2:]


def window(b, x, most_padding=2):
    """Attributes that fit x. `most_padding` is in kernels less one element; a pool allows 1."""
    extents = image_extents(x)
    kernel = [b.pick(3, 1, 2, 3, 5) for _ in extents]
    strides = [b.pick(1, 1, 2, 2, 3) for _ in extents]
    if b.one_in(6) and all(k >= s for k, s in zip(kernel, strides, strict=True)):
        return {"kernel_shape": kernel, "strides": strides, "auto_pad": b.pick("SAME_UPPER", "SAME_LOWER")}
    dilations = [b.pick(1, 1, 1, 2) for _ in extents]
    pads = [min(b.pick(0, k // 2, k // 2, k), most_padding * (k - 1) + most_padding - 1) for k in kernel * 2]
    for axis, n in enumerate(x.least_shape[2:]):
        if (kernel[axis] - 1) * dilations[axis] >= n + pads[axis] + pads[axis + len(extents)]:
            kernel[axis], dilations[axis] = min(kernel[axis], n), 1
            pads[axis] = pads[axis + len(extents)] = 0
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def same(x, size, stride=1):
    rank = len(image_extents(x))
    return {"kernel_shape": [size] * rank, "pads": [size // 2] * 2 * rank, "strides": [stride] * rank}


def filters(b, x):
    """The shape of some weights for x, and their attributes."""
    inputs = x.shape[1] if image_extents(x) else 0
    groups = b.pick(1, 1, 1, inputs, b.divisor(inputs))
    outputs = channels(b) if groups == 1 else groups * b.pick(1, 1, 2, 3)
    attributes = b.pick(lambda: window(b, x), lambda: same(x, 1, b.pick(1, 1, 2)), lambda: same(x, 3))()
    return (outputs, inputs // groups, *attributes["kernel_shape"]), {"group": groups, **attributes}


def _winograd_rounding(kernel):
    """Its transforms amplify an outlier's rounding, and far more for large kernels."""
    rounding, sums = (WINOGRAD_ROUNDING, 4) if max(kernel) <= 3 else (2 * WINOGRAD_ROUNDING, 12)
    return {"rounding": rounding, "sums": sums, "mixes_weights": True}


def convolve(b, x, outputs, group=1, **attributes):
    shape = (outputs, x.shape[1] // group, *attributes["kernel_shape"])
    require(prod(shape) * x.size // x.shape[1] < _MOST_PRODUCTS)
    weights = b.weights(shape, prod(shape[1:]))
    operands = [(b.input if b.one_in(30) else b.constant)(weights), None if b.one_in(4) else b.array(outputs)]
    rounding = _winograd_rounding(shape[2:]) if group == 1 and max(shape[2:]) > 1 else {"rounding": 4, "sums": 1}
    return b.apply("Conv", x, *operands, group=group, **rounding, **attributes)


def conv(b, x):
    x = shaping.pad(b, x, first_axis=2) if b.one_in(6) else x
    shape, attributes = filters(b, x)
    return convolve(b, x, shape[0], **attributes)


def dense_conv(b, x):
    """Wide enough for Winograd's method to pay."""
    require(x.rank == 4)
    kernel, stride = b.pick([3, 3], [3, 3], [3, 3], [5, 5], [1, 7], [3, 1]), b.pick(1, 1, 1, 2)
    pads = [k // 2 for k in kernel] * 2
    return convolve(b, x, b.pick(16, 32, 19, x.shape[1]), kernel_shape=kernel, pads=pads, strides=[stride] * 2)


def separable(b, x):
    """MobileNet's block, with its residual where that fits."""
    y = elementwise.relu(b, convolve(b, x, channels(b), **same(x, 1))) if b.one_in(2) else x
    attributes = same(y, b.pick(3, 3, 5), b.pick(1, 1, 2))
    y = elementwise.activation(b, convolve(b, y, y.shape[1], y.shape[1], **attributes))
    y = convolve(b, y, b.pick(x.shape[1], channels(b)), **same(y, 1))
    return b.apply("Add", y, x, rounding=1) if y.shape == x.shape else y


def residual(b, x):
    y = convolve(b, x, x.shape[1] if image_extents(x) else 0, **same(x, b.pick(1, 3)))
    return b.apply("Add", *b.shuffled([x, batch_norm(b, y) if b.one_in(3) else y]), rounding=1)


def _global_average(b, x):
    return b.apply("GlobalAveragePool", x, rounding=2 + prod(image_extents(x)) ** 0.5, sums=1)


def gate(b, x):
    squeezed = _global_average(b, x)
    weights = b.apply("Sigmoid", convolve(b, squeezed, x.shape[1], **same(x, 1)), **elementwise.SMOOTH)
    return b.apply("Mul", x, weights, rounding=1)


def conv_transpose(b, x):
    kernel = [b.pick(2, 1, 3, 4) for _ in image_extents(x)]
    strides, dilations = [b.pick(2, 1, 2, 3) for _ in kernel], [b.pick(1, 1, 1, 2) for _ in kernel]
    require(prod(strides) <= 6)  # Each phase is a kernel to compile.
    groups = b.pick(1, 1, b.divisor(x.shape[1]))
    weights = b.weights((x.shape[1], b.pick(1, 2, 5), *kernel), x.shape[1] // groups)
    return b.apply(
        "ConvTranspose",
        *(x, weights, b.array(groups * weights.shape[1])),
        **{"group": groups, "strides": strides, "dilations": dilations},
        pads=[b.between(0, k // 2) for k in kernel * 2],
        output_padding=[b.between(0, stride - 1) for stride in strides],
        **_winograd_rounding(kernel),
    )


def pool_window(b, x):
    attributes = window(b, x, most_padding=1)
    return {**attributes, "ceil_mode": int("pads" in attributes and b.one_in(4))}


def max_pool(b, x):
    return b.apply("MaxPool", x, **pool_window(b, x))


def average_pool(b, x):
    if b.one_in(4):
        return _global_average(b, x)
    attributes = {"count_include_pad": b.pick(0, 1), **pool_window(b, x)}
    return b.apply("AveragePool", x, rounding=3, sums=1, **attributes)


def pool(b, x):
    x = shaping.pad(b, x, first_axis=2) if b.one_in(6) else x
    return b.apply("GlobalMaxPool", x) if b.one_in(10) else b.pick(max_pool, average_pool)(b, x)


def resize(b, x):
    extents, mode = image_extents(x), b.pick("nearest", "linear", "linear", "cubic")
    attributes = {"mode": mode, "coordinate_transformation_mode": b.pick("half_pixel", "asymmetric")}
    # A coordinate that is not exact would leave the nearest element open. Quantized blends have weights of 11 bits.
    is_exact = mode == "nearest" or b.is_quantized
    scales = [1, 1, *(b.pick(2, 2, 1, 0.5) if is_exact else b.pick(2, 0.5, 1.5, 0.7, 3, 1) for _ in extents)]
    if mode == "nearest":
        attributes["nearest_mode"] = b.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    elif not is_exact and b.one_in(3):
        attributes["coordinate_transformation_mode"] = b.pick("align_corners", "pytorch_half_pixel")
    # ONNX Runtime copies whatever keeps its shape, and aligns corners by the rounded length, against the standard.
    require(
        all(
            (n * scale).is_integer() or int(n * scale) != n
            for each in x.runs
            for n, scale in zip(each.shape, map(float, scales), strict=True)
        )
    )
    if attributes["coordinate_transformation_mode"] in ("align_corners", "pytorch_half_pixel"):
        target = [
            None,
            [max(int(n * scale), 2) if k > 1 else n for k, (n, scale) in enumerate(zip(x.shape, scales, strict=True))],
        ]
    else:
        target = [np.array(scales, np.float32)]
    if mode == "nearest":
        return b.apply("Resize", x, None, *target, **attributes)
    require(x.is_finite)  # Runtimes differ on whether a weight of zero counts.
    shape = b.apply("Resize", x, None, *target, **attributes).shape
    rounding = 4 if is_exact else 4 + max(extents)
    return b.apply("Resize", x, None, *target, rounding=rounding, floor=_largest_nearby(x, shape), **attributes)


def _largest_nearby(x, shape):
    """For each element of a resized x. A weight is only as exact as its coordinate, however small it is."""
    found = magnitudes(x.value)
    for axis in range(2, x.rank):
        centres = np.arange(shape[axis]) * x.shape[axis] // shape[axis]
        found = np.take(found, centres[:, None] + np.arange(-3, 5), axis, mode="clip").max(axis + 1)
    return found


def batch_norm(b, x):
    require(x.rank > 1)
    scale, bias, mean, deviation = (b.array(x.shape[1]) for _ in range(4))
    return b.apply(
        "BatchNormalization",
        x,
        scale,
        bias,
        mean,
        np.abs(deviation) + 0.5,
        rounding=2 * elementwise.FOLDED_ROUNDING,
        floor=2,
    )
