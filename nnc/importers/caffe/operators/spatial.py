"""Convolution, pooling, local normalization and resizing."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers, resizing
from nnc.importers.caffe.caffemodel import Blobs
from nnc.importers.caffe.prototxt import Enum, Repeated, enum_name, repeated
from nnc.importers.operands import cast, require_rank
from nnc.importers.source import Converter, Layer
from nnc.ir import FLOAT32, INT32, Value, constant, divide_up, fixed, is_sized

_Ints: TypeAlias = Repeated[int]


def _per_axis(what: str, x: Value, default: int | None, general: _Ints, h: _Ints = None, w: _Ints = None) -> list[int]:
    """A size is given once for all axes, once for each, or as a height and a width."""
    sizes = repeated(general)
    if h is not None or w is not None:
        ops.require(not sizes and x.rank == 4, f"its {what} cannot also have a height and a width")
        sizes = [0 if h is None else h, 0 if w is None else w]
    sizes = sizes or [default]
    fits = len(sizes) in (1, x.rank - 2) and all(isinstance(n, int) for n in sizes)
    ops.require(fits, f"its {what} is missing or does not fit {x.type}")
    return sizes * (x.rank - 2) if len(sizes) == 1 else sizes


def _convolution(variant: str) -> Converter:
    def convert(
        *bottoms: Value,
        blobs: Blobs,
        num_output: int,
        bias_term: bool = True,
        group: int = 1,
        kernel_size: _Ints = None,
        kernel_h: _Ints = None,
        kernel_w: _Ints = None,
        stride: _Ints = None,
        stride_h: _Ints = None,
        stride_w: _Ints = None,
        pad: _Ints = None,
        pad_h: _Ints = None,
        pad_w: _Ints = None,
        dilation: _Ints = None,
        axis: int = 1,
        force_nd_im2col: bool = False,
    ) -> list[Value]:
        x = bottoms[0]
        if ops.normalize_axis(axis, x.rank) != 1:
            raise Unsupported("its channels must be on axis 1")
        window = ops.Window.of(
            _per_axis("kernel size", x, None, kernel_size, kernel_h, kernel_w),
            _per_axis("stride", x, 1, stride, stride_h, stride_w),
            _per_axis("dilation", x, 1, dilation),
            [(n, n) for n in _per_axis("padding", x, 0, pad, pad_h, pad_w)],
        )
        group = fixed(x.shape[1]) if variant == "depthwise" else group
        ops.require(group > 0, "its group must be positive")
        major, minor = (x.shape[1], num_output) if variant == "transposed" else (num_output, x.shape[1])
        stored, *bias = blobs.shaped((major, minor // group, *window.kernel), [num_output] if bias_term else None)
        weights = ops.channels_last(stored)
        if variant == "transposed":
            weights = layers.transposed_filters(weights, group)
        op = (ops.ConvTranspose if variant == "transposed" else ops.Conv)(window, group)
        offset = layers.bias_or_zeros(bias[0] if bias else None, weights)
        return [ops.channels_first(op(ops.channels_last(bottom), weights, offset)) for bottom in bottoms]

    return convert


def _on_image(x: Value, layer: Callable[[Value], Value]) -> Value:
    require_rank(x, 4)
    return layers.in_layout(x, True, layer)


def _pooling(
    x: Value,
    *,
    layer: Layer | None = None,
    pool: Enum = "MAX",
    global_pooling: bool = False,
    kernel_size: _Ints = None,
    kernel_h: _Ints = None,
    kernel_w: _Ints = None,
    stride: _Ints = None,
    stride_h: _Ints = None,
    stride_w: _Ints = None,
    pad: _Ints = None,
    pad_h: _Ints = None,
    pad_w: _Ints = None,
    round_mode: Enum = "CEIL",
    ceil_mode: bool = True,  # Some forks' spelling of round_mode.
) -> list[Value]:
    """A second top gets each maximum's index in its plane."""
    require_rank(x, 4)
    has_mask = layer is not None and len(layer.outputs) > 1
    if global_pooling and is_sized(x.shape[2:]) and not has_mask:
        ops.require(not any(_per_axis("padding", x, 0, pad, pad_h, pad_w)), "a global pool cannot be padded")
        return [ops.Reduce("max" if enum_name("pool", pool, ["MAX", "AVE"]) == "MAX" else "mean", (2, 3))(x)]
    window = ops.Window.of(
        x.shape[2:] if global_pooling else _per_axis("kernel size", x, None, kernel_size, kernel_h, kernel_w),
        _per_axis("stride", x, 1, stride, stride_h, stride_w),
        pads=[(n, n) for n in _per_axis("padding", x, 0, pad, pad_h, pad_w)],
    )
    stated_pads = window.pads
    ops.require(all(p < k for (p, _), k in zip(stated_pads, window.kernel, strict=True)), "its padding is too wide")
    if ceil_mode and enum_name("round_mode", round_mode, ["CEIL", "FLOOR"]) == "CEIL":
        window = layers.rounded_up(window, x.shape[2:])
    if enum_name("pool", pool, ["MAX", "AVE"]) == "MAX":
        maxima = _on_image(x, ops.MaxPool(window))
        return [maxima, cast(layers.argmax_indices(x, maxima, window), FLOAT32)] if has_mask else [maxima]
    return [_on_image(x, ops.AveragePool(window, stated_pads if any(map(any, stated_pads)) else ()))]


def _pyramid_pooling(x: Value, *, pyramid_height: int, pool: Enum = "MAX") -> Value:
    """Level k pools into 2**k bins along each axis. A single level is not flattened."""
    require_rank(x, 4)
    levels, extents = [], list(map(fixed, x.shape[2:]))
    for bins in (2**level for level in range(pyramid_height)):
        kernel = [divide_up(extent, bins) for extent in extents]
        pads = [(size * bins - extent + 1) // 2 for size, extent in zip(kernel, extents, strict=True)]
        levels += _pooling(x, pool=pool, kernel_size=kernel, stride=kernel, pad=pads)
    return levels[0] if len(levels) == 1 else ops.concat([layers.as_matrix(level, 1) for level in levels], 1)


def _lrn(
    x: Value,
    *,
    local_size: int = 5,
    alpha: float = 1.0,
    beta: float = 0.75,
    k: float = 1.0,
    norm_region: Enum = "ACROSS_CHANNELS",
) -> Value:
    ops.require(local_size % 2 == 1, f"its local_size {local_size} must be odd")
    radius = local_size // 2
    if enum_name("norm_region", norm_region, ["ACROSS_CHANNELS", "WITHIN_CHANNEL"]) == "ACROSS_CHANNELS":
        return _on_image(x, lambda image: layers.local_response_norm(image, 3, local_size, k, alpha / local_size, beta))
    window = ops.Window.of((local_size,) * 2, pads=[(radius, radius)] * 2)
    mean_square = _on_image(ops.Mul(x, x), ops.AveragePool(window, window.pads))
    return ops.Mul(x, ops.Pow(ops.Add(ops.Mul(mean_square, alpha), 1), -beta))  # Caffe does not use k here.


def _interp(
    x: Value,
    like: Value | None = None,
    *,
    height: int = 0,
    width: int = 0,
    zoom_factor: int = 0,
    shrink_factor: int = 0,
    pad_beg: int = 0,
    pad_end: int = 0,
) -> Value:
    """The DeepLab fork's bilinear resize, which aligns the corners."""
    ops.require(max(pad_beg, pad_end) <= 0, "its padding can only crop")
    x = ops.pad(x, [(0, 0), (0, 0), (pad_beg, pad_end), (pad_beg, pad_end)])
    if zoom_factor or shrink_factor:
        size = [(n - 1) // (shrink_factor or 1) * (zoom_factor or 1) + 1 for n in x.shape[2:]]
    else:
        size = [height, width] if like is None else list(like.shape[2:])
    return _on_image(x, partial(resizing.resizer(resizing.bilinear), size=constant(size, INT32), align_corners=True))


def _upsample(
    x: Value,
    mask: Value | None = None,
    *,
    scale: int = 0,
    scale_h: int = 0,
    scale_w: int = 0,
    pad_out_h: bool = False,
    pad_out_w: bool = False,
    upsample_h: int = 0,
    upsample_w: int = 0,
) -> Value:
    """Alone, x's pixels repeat. With a pool's mask, as in SegNet, each returns to its maximum's place among zeros."""
    require_rank(x, 4)
    if mask is None:
        others = scale_h, scale_w, pad_out_h, pad_out_w, upsample_h, upsample_w
        ops.require(scale > 0 and not any(others), "without a mask it needs a scale, and takes nothing else")
        return _on_image(x, lambda image: resizing.upsample_nearest(image, scale, scale))
    ops.require(mask.shape == x.shape, f"its mask {mask.type} does not fit {x.type}")
    height = upsample_h or x.shape[2] * (scale_h or scale or 2) - pad_out_h
    width = upsample_w or x.shape[3] * (scale_w or scale or 2) - pad_out_w
    result = x.type.with_shape((*x.shape[:2], height, width))
    # Looking an index up fails if it would land in another plane.
    places = ops.Gather(0)(ops.arange(height * width, INT32), cast(mask, INT32))
    planes = ops.Mul(ops.reshape(ops.arange(x.shape[0] * x.shape[1], INT32), (*x.shape[:2], 1, 1)), height * width)
    zeros = ops.broadcast_to(constant(0, x.dtype), [result.size])
    return ops.reshape(ops.Scatter()(zeros, ops.Add(places, planes), x), result.shape)


def _shuffle_channel(x: Value, *, group: int = 1) -> Value:
    return _on_image(x, lambda image: layers.shuffle_channels(image, group))


CONVERTERS: dict[str, Converter] = {
    "Convolution": _convolution("plain"),
    "Deconvolution": _convolution("transposed"),
    "LRN": _lrn,
    "Pooling": _pooling,
    "SPP": _pyramid_pooling,
    # From forks.
    "ConvolutionDepthwise": _convolution("depthwise"),
    "DepthwiseConvolution": _convolution("plain"),
    "Interp": _interp,
    "ShuffleChannel": _shuffle_channel,
    "Upsample": _upsample,
}
