"""Pooling, normalization and resizing."""

from collections.abc import Callable, Sequence

import numpy as np

from nnc import ops
from nnc.importers import layers
from nnc.importers.operands import cast, integers
from nnc.importers.source import Converter
from nnc.importers.tensorflow.operators.windows import is_channels_first, padded, spatial
from nnc.importers.tf_common import reduction
from nnc.importers.tf_common import spatial as blocks
from nnc.ir import FLOAT32, INT32, Array, Value, constant

_Ints = Sequence[int]

_BICUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table.


def _pooling(pool: Callable[[ops.Window], ops.Pool]) -> Converter:
    def convert(
        x: Value, *, ksize: _Ints, strides: _Ints, padding: str, data_format: str, explicit_paddings: _Ints = ()
    ) -> Value:
        window = ops.Window.of(spatial(ksize, data_format, 1), spatial(strides, data_format, 1))
        window = padded(window, tuple(spatial(x.shape, data_format)), padding, explicit_paddings, data_format)
        return layers.in_layout(x, is_channels_first(data_format), pool(window))

    return convert


def _max_pool_v2(
    x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str
) -> Value | Sequence[Value | None]:
    sizes = {"ksize": integers(ksize, "window"), "strides": integers(strides, "strides")}
    return _pooling(ops.MaxPool)(x, **sizes, padding=padding, data_format=data_format)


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
    return reduction.local_response_normalization(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


def _bicubic(positions: Array, scale: np.float32, align_corners: bool, half_pixel_centers: bool) -> ops.Taps:
    """With half-pixel centres the kernel is Keys's, and taps outside the image are dropped instead of clamped."""
    coordinates = (positions + 0.5) * scale - 0.5 if half_pixel_centers else positions * scale
    below, steps = np.floor(coordinates)[:, None], np.arange(-1, 3)
    distance = np.abs(np.rint((coordinates[:, None] - below) * _BICUBIC_STEPS) / _BICUBIC_STEPS - steps)
    a = -0.5 if half_pixel_centers else -0.75
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), np.polyval([a, -5 * a, 8 * a, -4 * a], distance)
    indices, weights = below + steps, np.where(distance <= 1, near, far)
    if half_pixel_centers:
        weights *= (indices >= 0) & (indices < np.rint(scale * len(positions)))
        weights /= weights.sum(axis=1, keepdims=True)
    return ops.Taps(indices, weights)


def _blending(resize: Converter) -> Converter:
    """Blended pixels are float32, whatever the image was."""
    return lambda x, size, *, align_corners, half_pixel_centers: resize(
        cast(x, FLOAT32), size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


def _with_blocks(move: Callable[[Value, tuple[int, int]], Value]) -> Converter:
    return lambda x, *, block_size, data_format: layers.in_layout(
        x, is_channels_first(data_format), lambda image: move(image, (block_size, block_size))
    )


def _with_square_blocks(move: Callable[[Value, Value, Value], Value]) -> Converter:
    return lambda x, margins, *, block_size: move(x, constant([block_size] * 2, INT32), margins)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(["AvgPool", "AvgPool3D"], _pooling(ops.AveragePool)),
    **dict.fromkeys(["MaxPool", "MaxPool3D"], _pooling(ops.MaxPool)),
    "MaxPoolV2": _max_pool_v2,
    **dict.fromkeys(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], _fused_batch_norm),
    "BatchNormWithGlobalNormalization": _batch_norm_with_global_normalization,
    "LRN": _lrn,
    "ResizeBicubic": _blending(blocks.resizer(_bicubic)),
    "ResizeBilinear": _blending(blocks.resizer(blocks.bilinear)),
    "ResizeNearestNeighbor": blocks.resizer(blocks.nearest),
    "DepthToSpace": _with_blocks(ops.depth_to_space),
    "SpaceToDepth": _with_blocks(ops.space_to_depth),
    "BatchToSpace": _with_square_blocks(blocks.batch_to_space),
    "BatchToSpaceND": blocks.batch_to_space,
    "SpaceToBatch": _with_square_blocks(blocks.space_to_batch),
    "SpaceToBatchND": blocks.space_to_batch,
}
