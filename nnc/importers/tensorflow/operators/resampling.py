"""Resizing and cropping images."""

from collections.abc import Callable

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import resizing
from nnc.importers.operands import cast, integers, known, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import indexing
from nnc.ir import FLOAT32, INT32, Array, Extent, Value, constant, divide_up, fixed, is_positive, least, limits

_BICUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table.


def _cubic(distance: Array, a: float) -> Array:
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), np.polyval([a, -5 * a, 8 * a, -4 * a], distance)
    return np.where(distance <= 1, near, far)


def _mitchell(distance: Array) -> Array:
    near, far = np.polyval([7 / 6, -2, 0, 8 / 9], distance), np.polyval([-7 / 18, 2, -10 / 3, 16 / 9], distance)
    return np.where(distance <= 1, near, far)


def _lanczos(radius: int) -> tuple[float, Callable[[Array], Array]]:
    return radius, lambda distance: np.sinc(distance) * np.sinc(distance / radius)


# Each filter's radius, and its weight at a distance inside that.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda distance: np.exp(-2 * distance**2)),
    "keyscubic": (2, lambda distance: _cubic(distance, -0.5)),
    "mitchellcubic": (2, _mitchell),
    "triangle": (1, lambda distance: 1 - distance),
}


def _bicubic(axis: resizing.Axis) -> ops.Taps:
    """With half-pixel centres the kernel is Keys's, and taps outside the image are dropped instead of clamped."""
    coordinates, steps = ops.unsqueeze(axis.coordinates, [1]), np.arange(-1.0, 3.0)
    below, a = ops.Floor(coordinates), -0.5 if axis.half_pixel_centers else -0.75
    fraction = ops.Div(ops.Round(ops.Mul(ops.Sub(coordinates, below), _BICUBIC_STEPS)), _BICUBIC_STEPS)
    indices, distance = ops.Add(cast(below, steps.dtype), steps), ops.Abs(ops.Sub(cast(fraction, steps.dtype), steps))
    weights = resizing.cubic(distance, a)
    if axis.half_pixel_centers:
        weights = ops.Where(ops.And(ops.LessEqual(0, indices), ops.Less(indices, axis.extent)), weights, 0)
        weights = ops.Div(weights, ops.Reduce("sum", (1,))(weights))
    return ops.Taps(indices, weights)


def _area(axis: resizing.Axis) -> ops.Taps:
    """Each pixel weighs as much as the output covers of it."""
    corner = is_positive(axis.size - 1) * axis.align_corners
    if least(axis.extent - corner) <= 0:
        raise Unsupported("it aligns the corners of a single pixel, and so averages over nothing")
    positions, wide = ops.unsqueeze(axis.positions, [1]), np.dtype(np.float64)
    starts, ends = (cast(ops.Mul(at, axis.scale), wide) for at in (positions, ops.Add(positions, 1)))
    indices = ops.Add(ops.Floor(starts), ops.arange(divide_up(axis.extent - corner, axis.size - corner) + 1, wide))
    covered = ops.relu(ops.Sub(ops.Min(ops.Add(indices, 1), ends), ops.Max(indices, starts)))
    return ops.Taps(indices, ops.Div(covered, cast(axis.scale, wide)))


def _in_float32(resize: Converter) -> Converter:
    """Blended pixels are float32, whatever the image was."""
    return lambda x, size, *, align_corners, half_pixel_centers=False: resize(
        cast(x, FLOAT32), size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


def _scale_and_translate(
    x: Value, size: Value, scale: Value, translation: Value, *, kernel_type: str, antialias: bool
) -> Value:
    """Taps outside the image are dropped, and an output whose centre lies outside it is zero."""
    require_rank(x, 4)
    if kernel_type.lower() not in _FILTERS:
        raise Unsupported(f"its kernel {kernel_type!r} is none of {', '.join(_FILTERS)}")
    radius, weigh = _FILTERS[kernel_type.lower()]
    extents, scales = integers(size, "size", 2), known(scale, "scale")
    ops.require(min(extents) > 0 and bool(np.all(scales > 0)), "its size and its scale must be positive")
    x.type.with_shape((x.shape[0], *extents, x.shape[3]))  # Refuses an absurd size before its tables are made.
    taps = {}
    for axis, extent, step, shift in zip((1, 2), extents, 1 / scales, known(translation, "translation"), strict=True):
        pixels = fixed(x.shape[axis])
        centres = (limits.arange(extent, FLOAT32)[:, None] + 0.5) * step - shift * step
        stretch = max(step, 1) if antialias else 1
        first = np.maximum(np.ceil(centres - radius * stretch - 0.5), 0)
        limits.require_table(extent, reach := min(int(2 * radius * stretch) + 1, pixels))
        indices = first + limits.arange(reach, FLOAT32)
        distances = np.abs(indices + 0.5 - centres) * (1 / stretch)
        counts = (distances < radius) & (indices < pixels) & (centres >= 0) & (centres <= pixels)
        weights = np.where(counts, weigh(distances.astype(np.float64)), 0)
        totals = weights.sum(axis=1, keepdims=True)
        taps[axis] = ops.Taps(indices, weights / np.where(totals == 0, 1, totals))
    return ops.resize(cast(x, FLOAT32), taps)


def _crop_and_resize(
    x: Value, boxes: Value, images: Value, size: Value, *, method: str, extrapolation_value: float
) -> Value:
    """A box is its top, left, bottom and right, as fractions of the image, and may depend on the data."""
    require_rank(x, 4)
    ops.require(method in ("bilinear", "nearest"), f"there is no method {method!r}")
    ops.require(boxes.shape == (images.size, 4), f"its boxes {boxes.type} do not fit their images {images.type}")
    top, left, bottom, right = ops.split(boxes, 1, [1] * 4)
    height, width = integers(size, "size", 2)
    rows = ops.unsqueeze(_samples(top, bottom, height, x.shape[1]), [2, 3])
    columns = ops.unsqueeze(_samples(left, right, width, x.shape[2]), [1, 3])
    inside = [
        ops.Equal(places, ops.clip(places, 0, x.shape[axis] - 1)) for axis, places in enumerate((rows, columns), 1)
    ]
    rows, columns = ops.Where(inside[0], rows, 0), ops.Where(inside[1], columns, 0)

    def pixels(row: Value, column: Value) -> Value:
        shape = (images.size, height, width, 1)
        places = [ops.broadcast_to(cast(part, INT32), shape) for part in (with_rank(images, 4), row, column)]
        return indexing.gather_nd(cast(x, FLOAT32), ops.concat(places, 3))

    def sampled(places: Value, at: Callable[[Value], Value]) -> Value:
        if method == "nearest":
            return at(ops.Floor(ops.Add(places, 0.5)))
        below = at(floor := ops.Floor(places))
        return ops.Add(below, ops.Mul(ops.Sub(at(ops.Ceil(places)), below), ops.Sub(places, floor)))

    crops = sampled(rows, lambda row: sampled(columns, lambda column: pixels(row, column)))
    return ops.Where(ops.And(*inside), crops, extrapolation_value)


def _samples(start: Value, end: Value, count: int, extent: Extent) -> Value:
    """[boxes, count] coordinates from each start to its end; a single one lies in the middle."""
    if count == 1:
        return ops.Mul(ops.Add(start, end), ops.Mul(constant(extent - 1, FLOAT32), 0.5))
    step = ops.Div(ops.Mul(ops.Sub(end, start), extent - 1), count - 1)
    return ops.Add(ops.Mul(start, extent - 1), ops.Mul(step, limits.arange(count, FLOAT32)))


CONVERTERS: dict[str, Converter] = {
    "CropAndResize": _crop_and_resize,
    "ResizeArea": _in_float32(resizing.resizer(_area)),
    "ResizeBicubic": _in_float32(resizing.resizer(_bicubic)),
    "ResizeBilinear": _in_float32(resizing.resizer(resizing.bilinear)),
    "ResizeNearestNeighbor": resizing.resizer(resizing.nearest),
    "ScaleAndTranslate": _scale_and_translate,
}
