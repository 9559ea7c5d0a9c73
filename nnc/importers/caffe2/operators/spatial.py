"""Operators on images, in either order of axes."""

from collections.abc import Callable, Sequence
from typing import Any

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers, resizing
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.ir import INT32, Extent, Value, constant, fixed, is_sized, maximum

# The values of legacy_pad.
_NOT_SET, _VALID, _SAME, _CAFFE_POOLING = range(4)
_PAD_MODES: dict[str, ops.PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect"}


def is_channels_first(order: str) -> bool:
    ops.require(str(order).upper() in ("NCHW", "NHWC"), f"there is no order {order!r}")
    return order.upper() == "NCHW"


def _in_order(x: Value, order: str, layer: Callable[[Value], Value]) -> Value:
    return layers.in_layout(x, is_channels_first(order), layer)


def _take(arguments: dict[str, Any], name: str, default: Sequence[int], sides: str = "hw") -> list[int]:
    """Removes a size, which is given as a list, once for all axes, or by a letter for each side.

    The list wins over the single number, and that over the letters, which count only if they are all there.
    """
    sizes, single = list(arguments.pop(f"{name}s", ())), arguments.pop(name, None)
    by_side = [arguments.pop(f"{name}_{side}", None) for side in sides]
    if single is not None:
        sizes += [single] * (len(default) - len(sizes))
    elif None not in by_side:
        sizes += by_side
    ops.require(len(sizes) in (0, len(default)), f"it has the {name}s {sizes}, and needs {len(default)}")
    return sizes or list(default)


def _stated_window(kernel: Sequence[Extent], arguments: dict[str, Any]) -> ops.Window:
    """The window that `arguments` describe. Any other among them is an error."""
    rest, rank = dict(arguments), len(kernel)
    pads = _take(rest, "pad", [0] * 2 * rank, "tlbr")
    window = ops.Window.of(
        _take(rest, "kernel", list(map(fixed, kernel))),
        _take(rest, "stride", [1] * rank),
        _take(rest, "dilation", [1] * rank),
        list(zip(pads[:rank], pads[rank:], strict=True)),
    )
    if rest:
        raise Unsupported(f"unsupported attribute {', '.join(map(repr, rest))}")
    return window


def _without_kernel(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if not name.startswith("kernel")}


def _padded(image: Value, window: ops.Window, legacy_pad: int) -> tuple[Value, ops.Window]:
    """The window with the padding that `legacy_pad` asks for, and the part of the image that it moves over."""
    extents = image.shape[1:-1]
    if legacy_pad == _CAFFE_POOLING:
        ops.require(window.spans == window.kernel, "Caffe's pooling has no dilation")
        return image, layers.rounded_up(window, extents, each_axis_alone=True)
    _require_no_pads(window, legacy_pad)
    if legacy_pad != _SAME:
        return image, window
    # Where the windows leave pixels over, half of those are skipped at the start.
    spare = ((n - 1) % stride + 1 - span for n, stride, span in zip(extents, window.strides, window.spans, strict=True))
    image = ops.slice_axes(image, {axis: slice(maximum(n, 0) // 2, None) for axis, n in enumerate(spare, 1)})
    return image, window.same_padded(image.shape[1:-1])


def _require_no_pads(window: ops.Window, legacy_pad: int) -> None:
    fits = legacy_pad == _NOT_SET or (legacy_pad in (_VALID, _SAME) and not window.is_padded)
    ops.require(fits, f"its legacy_pad {legacy_pad} does not fit its padding {list(window.pads)}")


def _conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    order: str = "NCHW",
    group: int = 1,
    legacy_pad: int = _NOT_SET,
    **arguments: Any,
) -> Value:
    filters = ops.channels_last(weights) if is_channels_first(order) else weights

    def convolve(image: Value) -> Value:
        image, window = _padded(image, _stated_window(filters.shape[1:-1], arguments), legacy_pad)
        return ops.Conv(window, group)(image, filters, layers.bias_or_zeros(bias, filters))

    return _in_order(x, order, convolve)


def _conv_transpose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    order: str = "NCHW",
    group: int = 1,
    legacy_pad: int = _NOT_SET,
    **arguments: Any,
) -> Value:
    """Caffe2 reads no dilation here, and takes SAME for VALID."""
    filters = layers.transposed_filters(ops.channels_last(weights) if is_channels_first(order) else weights, group)
    extra = tuple(_take(arguments, "adj", [0] * (x.rank - 2)))
    _take(arguments, "dilation", [1] * (x.rank - 2))
    window = _stated_window(filters.shape[1:-1], arguments)
    _require_no_pads(window, legacy_pad)
    fits = all(n < stride for n, stride in zip(extra, window.strides, strict=True))
    ops.require(fits, f"its adj {list(extra)} must be less than its stride {list(window.strides)}")
    conv = ops.ConvTranspose(window, group, extra if any(extra) else ())
    return _in_order(x, order, lambda image: conv(image, filters, layers.bias_or_zeros(bias, filters)))


def _pooling(averages: bool) -> Converter:
    def convert(
        x: Value,
        *,
        order: str = "NCHW",
        global_pooling: int = 0,
        count_include_pad: int = 0,
        legacy_pad: int = _NOT_SET,
        **arguments: Any,
    ) -> Value:
        def pool(image: Value) -> Value:
            extents = image.shape[1:-1]
            if global_pooling:
                kernel = (1,) * len(extents) if is_sized(extents) else extents
                window = _stated_window(kernel, _without_kernel(arguments))
                ops.require(not window.is_padded, "a global pool cannot be padded")
                if is_sized(extents):
                    return ops.Reduce("mean" if averages else "max", tuple(range(1, image.rank - 1)))(image)
            else:
                image, window = _padded(image, _stated_window([0] * len(extents), arguments), legacy_pad)
            if averages:
                return ops.AveragePool(window, window.pads if count_include_pad else ())(image)
            return ops.MaxPool(window)(image)

        return _in_order(x, order, pool)

    return convert


def _pad_image(
    x: Value,
    *,
    order: str = "NCHW",
    mode: str = "constant",
    value: float = 0.0,
    legacy_pad: int = _NOT_SET,
    **arguments: Any,
) -> Value:
    """Caffe2 reads no kernel here."""
    ops.require(mode in _PAD_MODES, f"there is no mode {mode!r}")
    rank = x.rank - 2
    pads = _take(arguments, "pad", [0] * 2 * rank, "tlbr")  # They may be negative, unlike a window's.
    window = _stated_window([1] * rank, _without_kernel(arguments))
    ops.require(legacy_pad == _NOT_SET and set(window.strides) == {1}, "it cannot have a legacy_pad or a stride")

    def pad(image: Value) -> Value:
        fits = mode != "reflect" or all(n < extent for n, extent in zip(pads, image.shape[1:-1] * 2, strict=True))
        ops.require(fits, f"it cannot reflect {pads} pixels of {x.type}")
        for part in max, min:  # What is added may mirror what is cut away.
            ends = [(part(before, 0), part(after, 0)) for before, after in zip(pads[:rank], pads[rank:], strict=True)]
            image = ops.pad(image, [(0, 0), *ends, (0, 0)], _PAD_MODES[mode], value)
        return image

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
