"""Resize and Upsample, as tables of taps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from nnc import ops
from nnc.importers.onnx.operators.common import Ints, along, choose, converts, distinct_axes
from nnc.importers.operands import known, known_ints
from nnc.ir import FLOAT32, Array, TensorType, Value, constant, limits
from nnc.ops.quantizing import Grid


@dataclass(frozen=True)
class _Axis:
    """Coordinates are float32, as in ONNX Runtime: their last bit decides which of two equally near inputs is read."""

    extent: int
    size: int
    scale: np.float32
    region: tuple[float, float] = (0.0, 1.0)

    @property
    def steps(self) -> Array:
        return limits.arange(self.size, FLOAT32)

    def asymmetric(self) -> Array:
        return np.asarray(self.steps / self.scale)

    def tf_half_pixel_for_nn(self) -> Array:
        return np.asarray((self.steps + 0.5) / self.scale)

    def half_pixel(self) -> Array:
        return self.tf_half_pixel_for_nn() - 0.5

    def pytorch_half_pixel(self) -> Array:
        return self.half_pixel() * (self.size > 1)

    def half_pixel_symmetric(self) -> Array:
        offset = self.extent / 2 * (1 - self.size / (self.scale * self.extent))
        return np.asarray(offset + (limits.arange(self.size) + 0.5) / self.scale - 0.5, FLOAT32)

    def align_corners(self) -> Array:
        return np.asarray(self.steps * (self.extent - 1) / max(self.size - 1, 1))

    def tf_crop_and_resize(self) -> Array:
        (start, end), last = np.array(self.region, FLOAT32), self.extent - 1
        if self.size == 1:
            return np.array([0.5 * (start + end) * last])
        return np.asarray(start * last + self.steps * (end - start) * last / (self.size - 1))


_COORDINATES: dict[str, Callable[[_Axis], Array]] = {
    transform.__name__: transform
    for transform in (
        _Axis.half_pixel,
        _Axis.half_pixel_symmetric,
        _Axis.pytorch_half_pixel,
        _Axis.align_corners,
        _Axis.asymmetric,
        _Axis.tf_half_pixel_for_nn,
        _Axis.tf_crop_and_resize,
    )
}

_TIE = 1e-6  # This close to halfway is halfway, blurred by a scale that float32 cannot hold.

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _triangle(distance: Array) -> Array:
    return np.asarray(np.maximum(1 - distance, 0))


def _cubic(distance: Array, a: float) -> Array:
    """Keys' convolution kernel."""
    near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.asarray(np.select([distance <= 1, distance < 2], [near, far]))


def _filtered(coordinates: Array, kernel: Callable[[Array], Array], radius: int, stretch: float) -> ops.Taps:
    reach = ceil(radius * stretch)
    limits.require_table(len(coordinates), 2 * reach)
    indices = np.floor(coordinates)[:, None] + np.arange(1 - reach, reach + 1)
    return ops.Taps(indices, kernel(np.abs(indices - coordinates[:, None]) / stretch))


def _normalized(taps: ops.Taps, counts: Array | bool) -> ops.Taps:
    weights = taps.weights * counts
    totals = weights.sum(axis=1, keepdims=True)
    return ops.Taps(taps.indices, weights / np.where(totals == 0, 1, totals))


def _scaled_axes(extents: Ints, scales: Array) -> list[tuple[int, np.float32]]:
    fits = scales.shape == (len(extents),) and bool(np.all((scales > 0) & np.isfinite(scales)))
    ops.require(fits, f"its scales {scales.tolist()} do not fit {len(extents)} axes")
    return [(int(scale * extent), scale) for extent, scale in zip(extents, scales.astype(FLOAT32), strict=True)]


def _sized_axes(extents: Ints, sizes: Ints, policy: str) -> list[tuple[int, np.float32]]:
    fits = len(sizes) == len(extents) and min(sizes) >= 0 and min(extents) > 0
    ops.require(fits, f"cannot resize the extents {list(extents)} to {list(sizes)}")
    scales = np.array(sizes, FLOAT32) / np.array(extents, FLOAT32)
    if pick := choose("keep_aspect_ratio_policy", policy, {"stretch": None, "not_larger": min, "not_smaller": max}):
        return [(int(pick(scales) * extent + 0.5), pick(scales)) for extent in extents]
    return list(zip(sizes, scales, strict=True))


@converts("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    locate = choose("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    blend = choose(
        "mode", mode, {"nearest": None, "linear": (_triangle, 1), "cubic": (partial(_cubic, a=cubic_coeff_a), 2)}
    )
    crops = locate is _Axis.tf_crop_and_resize
    resized = _axes(x, axes, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)

    taps, inside = {}, np.ones((), bool)
    for number, axis in resized.items():
        if axis == _Axis(axis.extent, axis.extent, np.float32(1)):
            continue
        coordinates = locate(axis).astype(np.float64)
        if blend is None:
            taps[number] = ops.Taps.nearest(choose("nearest_mode", nearest_mode, _ROUNDINGS)(coordinates))
        else:
            kernel, radius = blend
            stretch = 1 / float(axis.scale) if antialias and axis.size and axis.scale < 1 else 1
            raw = _filtered(coordinates, kernel, radius, stretch)
            taps[number] = _normalized(
                raw, (raw.indices >= 0) & (raw.indices < axis.extent) if exclude_outside else True
            )
        if crops:
            inside = inside & ((coordinates >= 0) & (coordinates <= axis.extent - 1)).reshape(along(number, x.rank))
    if blend and x.dtype in ops.BYTES:  # A quantized tensor keeps its scale, so any grid serves.
        grid = Grid(np.ones((), FLOAT32), np.zeros((), x.dtype))
        result = grid.quantize(ops.resize(grid.dequantize(x), taps))
    else:
        result = ops.resize(x, taps)
    return result if inside.all() else ops.Where(inside, result, extrapolation_value)


def _axes(
    x: Value, axes: Ints, roi: Value | None, scales: Value | None, sizes: Value | None, policy: str
) -> dict[int, _Axis]:
    numbers = distinct_axes(axes or range(x.rank), x.rank)
    extents = [x.shape[number] for number in numbers]
    given = [operand for operand in (scales, sizes) if operand and operand.size]
    ops.require(len(given) == 1, "it needs either scales or sizes")
    if given[0] is sizes:
        targets = _sized_axes(extents, known_ints(given[0], "size"), policy)
    else:
        targets = _scaled_axes(extents, known(given[0], "scale"))
    TensorType(tuple(size for size, _ in targets), x.dtype)  # Refuses an absurd size before its tables are built.
    bounds = known(roi, "region").tolist() if roi and roi.size else [0.0] * len(numbers) + [1.0] * len(numbers)
    ops.require(np.shape(bounds) == (2 * len(numbers),), f"its region does not fit {len(numbers)} axes")
    regions = zip(bounds[: len(numbers)], bounds[len(numbers) :], strict=True)
    rows = zip(numbers, extents, targets, regions, strict=True)
    return {number: _Axis(extent, size, scale, region) for number, extent, (size, scale), region in rows}


@converts("Resize")
@converts("Upsample", since=9)
def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    """Opsets before 11 leave the coordinates open. These are ONNX Runtime's."""
    if choose("mode", mode, {"nearest": False, "linear": True, "bilinear": True}):
        return resize(x, None, scales, mode="linear", coordinate_transformation_mode="asymmetric")
    axes = _axes(x, (), None, scales, None, "stretch")
    picks = {number: (np.ceil if axis.scale < 1 else np.floor)(axis.asymmetric()) for number, axis in axes.items()}
    return ops.resize(x, {number: ops.Taps.nearest(indices) for number, indices in picks.items()})


@converts("Upsample", since=7)
def upsample_by_attribute(x: Value, *, scales: Sequence[float], mode: str = "nearest") -> Value:
    return upsample(x, constant(scales, FLOAT32), mode=mode)


@converts("Upsample")
def upsample_image(x: Value, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Value:
    return upsample_by_attribute(x, scales=(1, 1, height_scale, width_scale), mode=mode)
