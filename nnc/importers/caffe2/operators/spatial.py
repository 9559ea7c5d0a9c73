"""Operators on images, in either order of axes."""

from collections.abc import Callable, Sequence
from typing import Any

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers, resizing
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.ir import INT32, Value, constant

# The values of legacy_pad.
_NOT_SET, _VALID, _SAME, _CAFFE_POOLING = range(4)
_PAD_MODES: dict[str, ops.PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect"}


def is_channels_first(order: str) -> bool:
    ops.require(str(order).upper() in ("NCHW", "NHWC"), f"there is no order {order!r}")
    return order.upper() == "NCHW"


def _in_order(x: Value, order: str, layer: Callable[[Value], Value]) -> Value:
    return layers.in_layout(x, is_channels_first(order), layer)


def _take(arguments: dict[str, Any], name: str, default: Sequence[int], sides: str = "hw") -> list[int]:
    """Removes a size, which is given once for all axes, as a list, or by a letter for each side."""
    sizes = list(arguments.pop(f"{name}s", default))
    if name in arguments:
        sizes = [arguments.pop(name)] * len(default)
    for k, side in enumerate(sides):
        if f"{name}_{side}" in arguments:
            sizes[k] = arguments.pop(f"{name}_{side}")
    return sizes


def _window(image: Value, kernel: Sequence[int], arguments: dict[str, Any]) -> ops.Window:
    """The window that `arguments` describe. Any other among them is an error."""
    rest, extents = dict(arguments), image.shape[1:-1]
    rank, legacy_pad = len(extents), rest.pop("legacy_pad", _NOT_SET)
    pads = _take(rest, "pad", [0] * 2 * rank, "tlbr")
    window = ops.Window.of(
        _take(rest, "kernel", kernel),
        _take(rest, "stride", [1] * rank),
        _take(rest, "dilation", [1] * rank),
        list(zip(pads[:rank], pads[rank:], strict=True)),
    )
    if rest:
        raise Unsupported(f"unsupported attribute {', '.join(map(repr, rest))}")
    if legacy_pad == _CAFFE_POOLING:
        return layers.rounded_up(window, extents)
    fits = legacy_pad == _NOT_SET or (legacy_pad in (_VALID, _SAME) and not window.is_padded)
    ops.require(fits, f"its legacy_pad {legacy_pad} does not fit its padding {pads}")
    return window.same_padded(extents) if legacy_pad == _SAME else window


def _conv(
    x: Value, weights: Value, bias: Value | None = None, *, order: str = "NCHW", group: int = 1, **window: Any
) -> Value:
    filters = ops.channels_last(weights) if is_channels_first(order) else weights

    def convolve(image: Value) -> Value:
        conv = ops.Conv(_window(image, filters.shape[1:-1], window), group)
        return conv(image, filters, layers.bias_or_zeros(bias, filters))

    return _in_order(x, order, convolve)


def _conv_transpose(
    x: Value, weights: Value, bias: Value | None = None, *, order: str = "NCHW", group: int = 1, **window: Any
) -> Value:
    if window.get("legacy_pad", _NOT_SET) not in (_NOT_SET, _VALID):
        raise Unsupported("its legacy_pad is not supported")
    filters = layers.transposed_filters(ops.channels_last(weights) if is_channels_first(order) else weights, group)
    extra = tuple(_take(window, "adj", [0] * (x.rank - 2)))

    def convolve(image: Value) -> Value:
        conv = ops.ConvTranspose(_window(image, filters.shape[1:-1], window), group, extra if any(extra) else ())
        return conv(image, filters, layers.bias_or_zeros(bias, filters))

    return _in_order(x, order, convolve)


def _pooling(averages: bool) -> Converter:
    def convert(
        x: Value, *, order: str = "NCHW", global_pooling: int = 0, count_include_pad: int = 0, **arguments: Any
    ) -> Value:
        def pool(image: Value) -> Value:
            extents = image.shape[1:-1]
            given = {k: v for k, v in arguments.items() if not (global_pooling and k.startswith("kernel"))}
            window = _window(image, extents if global_pooling else [0] * len(extents), given)
            if averages:
                return ops.AveragePool(window, window.pads if count_include_pad else ())(image)
            return ops.MaxPool(window)(image)

        return _in_order(x, order, pool)

    return convert


def _pad_image(x: Value, *, order: str = "NCHW", mode: str = "constant", value: float = 0.0, **pads: Any) -> Value:
    ops.require(mode in _PAD_MODES, f"there is no mode {mode!r}")

    def pad(image: Value) -> Value:
        window = _window(image, [1] * (x.rank - 2), pads)
        ops.require(set(window.kernel + window.strides) == {1}, "it cannot have a kernel or a stride")
        return ops.pad(image, [(0, 0), *window.pads, (0, 0)], _PAD_MODES[mode], value)

    return _in_order(x, order, pad)


def _lrn(x: Value, *, size: int, alpha: float, beta: float, bias: float = 1.0, order: str = "NCHW") -> Value:
    ops.require(size % 2 == 1, f"its size {size} must be odd")
    require_rank(x, 4)
    return _in_order(x, order, lambda image: layers.local_response_norm(image, 3, size, bias, alpha / size, beta))


def _resize_nearest(x: Value, *, height_scale: float = 1.0, width_scale: float = 1.0, order: str = "NCHW") -> Value:
    return _in_order(x, order, lambda image: resizing.upsample_nearest(image, height_scale, width_scale))


def _upsample_bilinear(x: Value, *, height_scale: float = 1.0, width_scale: float = 1.0) -> Value:
    """It aligns the corners."""
    image = ops.channels_last(x)
    size = constant(resizing.scaled_extents(image, height_scale, width_scale), INT32)
    return ops.channels_first(resizing.resizer(resizing.bilinear)(image, size, align_corners=True))


def _channel_shuffle(x: Value, *, group: int = 1, kernel: int = 1, order: str = "NCHW") -> Value:
    """Old files give it a kernel, which it does not use."""
    return _in_order(x, order, lambda image: layers.shuffle_channels(image, group))


CONVERTERS: dict[str, Converter] = {
    **{
        kind + rank: converter
        for kind, converter in (("Conv", _conv), ("AveragePool", _pooling(True)), ("MaxPool", _pooling(False)))
        for rank in ("", "1D", "2D", "3D")
    },
    "ChannelShuffle": _channel_shuffle,
    "ConvTranspose": _conv_transpose,
    "LRN": _lrn,
    "PadImage": _pad_image,
    "ResizeNearest": _resize_nearest,
    "UpsampleBilinear": _upsample_bilinear,
}
