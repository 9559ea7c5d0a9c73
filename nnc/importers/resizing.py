"""Resizing as TensorFlow, TFLite, Caffe and Caffe2 define it. Images are channels-last."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nnc import ops
from nnc.importers.extents import settled
from nnc.importers.operands import cast, extents, known_extents, require_rank
from nnc.ir import FLOAT32, INT64, Extent, Value, constant, is_positive, is_sized


@dataclass(frozen=True)
class Axis:
    """Coordinates are worked out in float32, as in LiteRT: its rounding decides which pixel is nearest."""

    extent: Extent
    size: Extent  # Of the result.
    align_corners: bool
    half_pixel_centers: bool

    @property
    def positions(self) -> Value:
        return ops.arange(self.size, FLOAT32)

    @property
    def scale(self) -> Value:
        corner = is_positive(self.size - 1) * self.align_corners
        return settled(ops.Div(constant(self.extent - corner, FLOAT32), self.size - corner))

    @property
    def centres(self) -> Value:
        """Of the result's pixels, counted from the image's edge."""
        return ops.Mul(ops.Add(self.positions, 0.5) if self.half_pixel_centers else self.positions, self.scale)

    @property
    def coordinates(self) -> Value:
        """The same, counted from the centre of the first pixel."""
        return ops.Sub(self.centres, 0.5) if self.half_pixel_centers else self.centres


def resizer(taps: Callable[[Axis], ops.Taps]) -> Callable[..., Value]:
    def convert(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
        require_rank(x, 4)
        sizes = extents(size, "size", 2)
        x.type.with_shape((x.shape[0], *map(abs, sizes), x.shape[3]))  # Refuses an absurd size before any table.
        by_axis = {}
        for axis, wanted in enumerate(sizes, start=1):
            ops.require_at_least(wanted, 1, f"its size {sizes} must be positive")
            if not is_sized(wanted) or wanted != x.shape[axis]:
                by_axis[axis] = taps(Axis(x.shape[axis], wanted, bool(align_corners), bool(half_pixel_centers)))
        return ops.resize(x, by_axis)

    return convert


def bilinear(axis: Axis) -> ops.Taps:
    is_both = axis.align_corners and axis.half_pixel_centers
    ops.require(not is_both, "align_corners and half_pixel_centers exclude each other")
    return ops.Taps.linear(axis.coordinates)


def nearest(axis: Axis) -> ops.Taps:
    places = ops.Add(cast(axis.centres, np.dtype(np.float64)), 0.5) if axis.align_corners else axis.centres
    return ops.Taps.nearest(ops.Floor(places))


def cubic(distance: Value, a: float) -> Value:
    """Keys' convolution kernel."""
    past_one, past_two = ops.Sub(distance, 1), ops.Sub(distance, 2)
    near = ops.Mul(past_one, ops.Sub(ops.Sub(ops.Mul(ops.Mul(distance, distance), a + 2), distance), 1))
    far = ops.Mul(ops.Mul(past_one, a), ops.Mul(past_two, past_two))
    return ops.Where(ops.LessEqual(distance, 1), near, ops.Where(ops.Less(distance, 2), far, 0))


def scaled_extent(extent: Extent, scale: Value) -> Extent:
    """Rounded down, from a product in float32."""
    return known_extents(cast(ops.Mul(constant(extent, FLOAT32), scale), INT64), "scale")[0]


def scaled_extents(x: Value, height_scale: float, width_scale: float) -> list[Extent]:
    scales = height_scale, width_scale
    ops.require(x.rank == 4 and min(scales) > 0, f"{x.type} cannot be scaled by {height_scale} and {width_scale}")
    sizes = [scaled_extent(n, constant(scale, FLOAT32)) for n, scale in zip(x.shape[1:3], scales, strict=True)]
    x.type.with_shape((x.shape[0], *sizes, x.shape[3]))  # Refuses an absurd size before its tables are made.
    return sizes


def upsample_nearest(x: Value, *scales: float) -> Value:
    axes = zip(scaled_extents(x, *scales), scales, strict=True)
    sources = (ops.Floor(ops.Div(ops.arange(n, FLOAT32), scale)) for n, scale in axes)
    return ops.resize(x, dict(enumerate(map(ops.Taps.nearest, sources), start=1)))
