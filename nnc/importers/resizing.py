"""Resizing as TensorFlow, TFLite, Caffe and Caffe2 define it. Images are channels-last."""

from collections.abc import Callable

import numpy as np

from nnc import ops
from nnc.importers.operands import integers, require_rank
from nnc.ir import Array, Value, limits


def resizer(taps: Callable[[Array, np.float32, bool, bool], ops.Taps]) -> Callable[..., Value]:
    """Coordinates are worked out in float32, as in LiteRT: its rounding decides which pixel is nearest."""

    def convert(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
        require_rank(x, 4)
        extents = integers(size, "size", 2)
        ops.require(min(extents) > 0, f"its size {extents} must be positive")
        x.type.with_shape((x.shape[0], *extents, x.shape[3]))  # Refuses an absurd size before its tables are made.
        by_axis = {}
        for axis, extent in enumerate(extents, start=1):
            corner = int(align_corners and extent > 1)
            scale = np.float32(x.shape[axis] - corner) / np.float32(extent - corner)
            by_axis[axis] = taps(limits.arange(extent, np.float32), scale, align_corners, half_pixel_centers)
        return ops.resize(x, by_axis)

    return convert


def bilinear(positions: Array, scale: np.float32, align_corners: bool, half_pixel_centers: bool) -> ops.Taps:
    ops.require(not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers exclude each other")
    return ops.Taps.linear((positions + 0.5) * scale - 0.5 if half_pixel_centers else positions * scale)


def nearest(positions: Array, scale: np.float32, align_corners: bool, half_pixel_centers: bool) -> ops.Taps:
    coordinates = ((positions + 0.5 if half_pixel_centers else positions) * scale).astype(np.float64)
    return ops.Taps.nearest(np.floor(coordinates + 0.5 if align_corners else coordinates))


def scaled_extents(x: Value, height_scale: float, width_scale: float) -> list[int]:
    scales = np.float32(height_scale), np.float32(width_scale)
    ops.require(
        x.rank == 4 and min(height_scale, width_scale) > 0,
        f"{x.type} cannot be scaled by {height_scale} and {width_scale}",
    )
    extents = [int(np.float32(extent) * scale) for extent, scale in zip(x.shape[1:3], scales, strict=True)]
    x.type.with_shape((x.shape[0], *extents, x.shape[3]))  # Refuses an absurd size before its tables are made.
    return extents


def upsample_nearest(x: Value, *scales: float) -> Value:
    axes = zip(scaled_extents(x, *scales), scales, strict=True)
    sources = (np.floor(limits.arange(n, np.float32) / np.float32(scale)) for n, scale in axes)
    return ops.resize(x, dict(enumerate(map(ops.Taps.nearest, sources), start=1)))
