"""Layouts, pooling, normalization, and moving blocks of pixels.

TensorFlow lists the sizes of a window for every axis, in the order of `data_format`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TypeVar

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers
from nnc.importers.operands import cast, integers, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import arithmetic, shaping
from nnc.ir import INT32, Shape, Value, constant, limits

T = TypeVar("T")

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")

_Ints = Sequence[int]


def is_channels_first(data_format: str) -> bool:
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise Unsupported(f"its data_format {data_format} is not supported")
    return data_format in _CHANNELS_FIRST


def spatial(per_axis: Sequence[T], data_format: str, neutral: T | None = None) -> list[T]:
    """The entries of the spatial axes. If there is a `neutral` one, the batch and the channels must have it."""
    batch, *rest = per_axis
    channels = rest.pop(0 if is_channels_first(data_format) else -1)
    if neutral is not None and not batch == channels == neutral:
        raise Unsupported("its window moves over the batch or the channels")
    return rest


def padded(window: ops.Window, extents: Shape, padding: str, explicit: Sequence[int], data_format: str) -> ops.Window:
    ops.require(padding in ("VALID", "SAME", "EXPLICIT"), f"there is no padding {padding!r}")
    if padding == "EXPLICIT":
        pairs = list(zip(explicit[::2], explicit[1::2], strict=True))
        return replace(window, pads=tuple(spatial(pairs, data_format, (0, 0))))
    return window.same_padded(extents) if padding == "SAME" else window


def _pooling(pool: Callable[[ops.Window], ops.Pool]) -> Converter:
    def convert(
        x: Value, *, ksize: _Ints, strides: _Ints, padding: str, data_format: str, explicit_paddings: _Ints = ()
    ) -> Value:
        window = ops.Window.of(spatial(ksize, data_format, 1), spatial(strides, data_format, 1))
        window = padded(window, tuple(spatial(x.shape, data_format)), padding, explicit_paddings, data_format)
        return layers.in_layout(x, is_channels_first(data_format), pool(window))

    return convert


def _max_pool(
    x: Value, *, ksize: _Ints, strides: _Ints, padding: str, data_format: str, explicit_paddings: _Ints = ()
) -> Value | Sequence[Value | None]:
    """A window over the channels alone is a maxout."""
    if data_format == "NHWC" and tuple(ksize) == tuple(strides) == (1, 1, 1, ksize[-1]) and not any(explicit_paddings):
        groups = ops.reshape(x, (*x.shape[:3], x.shape[3] // ksize[-1], ksize[-1]))
        return ops.squeeze(ops.Reduce("max", (4,))(groups), [4])
    window = {"ksize": ksize, "strides": strides, "padding": padding, "explicit_paddings": explicit_paddings}
    return _pooling(ops.MaxPool)(x, **window, data_format=data_format)


def _max_pool_v2(
    x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value | Sequence[Value | None]:
    window, steps = integers(ksize, "window"), integers(strides, "strides")
    return _max_pool(x, ksize=window, strides=steps, padding=padding, data_format=data_format)


def _max_pool_with_argmax(
    x: Value, *, ksize: _Ints, strides: _Ints, padding: str, Targmax: str, include_batch_in_index: bool
) -> list[Value]:
    require_rank(x, 4)
    window = ops.Window.of(spatial(ksize, "NHWC", 1), spatial(strides, "NHWC", 1))
    window = padded(window, x.shape[1:3], padding, (), "NHWC")
    maxima = ops.MaxPool(window)(x)
    pixels = ops.channels_last(layers.argmax_indices(ops.channels_first(x), ops.channels_first(maxima), window))
    images = ops.Mul(with_rank(ops.arange(x.shape[0]), 4), prod(x.shape[1:]) * include_batch_in_index)
    places = ops.Add(ops.Mul(pixels, x.shape[3]), ops.Add(images, ops.arange(x.shape[3])))
    return [maxima, cast(places, np.dtype(Targmax))]


def _dilation(x: Value, heights: Value, *, strides: _Ints, rates: _Ints, padding: str) -> Value:
    """Grey-scale morphology: the largest sum of a pixel and its height in each window."""
    require_rank(x, 4)
    ops.require(heights.shape[2:] == x.shape[3:], f"its filter {heights.type} does not fit {x.type}")
    window = ops.Window.of(heights.shape[:2], spatial(strides, "NHWC", 1), spatial(rates, "NHWC", 1))
    window = padded(window, x.shape[1:3], padding, (), "NHWC")
    limits.require_steps(prod(window.kernel))
    lowest = constant((np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)).min, x.dtype)
    image, result = ops.pad(x, [(0, 0), *window.pads, (0, 0)]), lowest
    is_inside = ops.pad(ops.broadcast_to(constant(True), (1, *x.shape[1:3], 1)), [(0, 0), *window.pads, (0, 0)])
    for tap, part in window.taps(window.positions(x.shape[1:3])):
        height = ops.slice_axes(heights, {axis: slice(k, k + 1) for axis, k in enumerate(tap)})
        sums = ops.Add(ops.slice_axes(image, dict(enumerate(part))), height)
        counts = ops.slice_axes(is_inside, dict(enumerate(part)))
        is_whole = counts.data is not None and counts.data.all()
        result = ops.Max(result, sums if is_whole else ops.Where(counts, sums, lowest))
    return result


def _fused_batch_norm(
    x: Value, *parameters: Value, epsilon: float, data_format: str, is_training: bool, exponential_avg_factor: float
) -> Value:
    """In training mode it normalizes by the batch's own statistics, as some generators are meant to run."""
    first = is_channels_first(data_format)
    scale, offset, *statistics = (layers.per_channel(p, x, first) for p in parameters[: 2 if is_training else 4])
    if not is_training:
        return layers.batch_norm(x, scale, offset, statistics[0], statistics[1], epsilon)
    normalized = layers.in_layout(x, first, ops.Normalize(tuple(range(x.rank - 1)), epsilon))
    return ops.Add(ops.Mul(normalized, scale), offset)


def _batch_norm_with_global_normalization(
    x: Value,
    mean: Value,
    variance: Value,
    beta: Value,
    gamma: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    return layers.batch_norm(x, gamma if scale_after_normalization else 1, beta, mean, variance, variance_epsilon)


def _lrn(x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Value:
    return arithmetic.local_response_normalization(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


def _patches(x: Value, *, ksizes: _Ints, strides: _Ints, rates: _Ints, padding: str) -> Value:
    """Each window's pixels, side by side in the channels."""
    require_rank(x, 4)
    window = ops.Window.of(spatial(ksizes, "NHWC", 1), spatial(strides, "NHWC", 1), spatial(rates, "NHWC", 1))
    window = padded(window, x.shape[1:3], padding, (), "NHWC")
    image, positions = ops.pad(x, [(0, 0), *window.pads, (0, 0)]), window.positions(x.shape[1:3])
    if window.spans == window.kernel == window.strides:
        tiled = {axis: slice(count * size) for axis, count, size in zip((1, 2), positions, window.kernel, strict=True)}
        return ops.space_to_depth(ops.slice_axes(image, tiled), window.kernel)
    return ops.concat([ops.slice_axes(image, dict(enumerate(part))) for _, part in window.taps(positions)], 3)


def _with_blocks(move: Callable[[Value, tuple[int, int]], Value]) -> Converter:
    return lambda x, *, block_size, data_format: layers.in_layout(
        x, is_channels_first(data_format), lambda image: move(image, (block_size, block_size))
    )


def _with_square_blocks(move: Callable[[Value, Value, Value], Value]) -> Converter:
    return lambda x, margins, *, block_size: move(x, constant([block_size] * 2, INT32), margins)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["AvgPool", "AvgPool3D"], _pooling(ops.AveragePool)),
    **dict.fromkeys(["MaxPool", "MaxPool3D"], _max_pool),
    "MaxPoolV2": _max_pool_v2,
    "MaxPoolWithArgmax": _max_pool_with_argmax,
    "Dilation2D": _dilation,
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], _fused_batch_norm),
    "BatchNormWithGlobalNormalization": _batch_norm_with_global_normalization,
    "LRN": _lrn,
    "ExtractImagePatches": _patches,
    "DepthToSpace": _with_blocks(ops.depth_to_space),
    "SpaceToDepth": _with_blocks(ops.space_to_depth),
    "BatchToSpace": _with_square_blocks(shaping.batch_to_space),
    "SpaceToBatch": _with_square_blocks(shaping.space_to_batch),
}
