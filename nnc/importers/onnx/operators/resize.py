"""Resize and Upsample, as tables of taps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import ceil

import numpy as np

from nnc import ops
from nnc.importers.extents import settled
from nnc.importers.offsets import counted_extents
from nnc.importers.onnx.operators.common import Ints, along, choose, converts, distinct_axes
from nnc.importers.operands import cast, known, known_extents
from nnc.importers.resizing import cubic, scaled_extent
from nnc.ir import FLOAT32, INT64, Extent, Shape, TensorType, Value, constant, divide_up, is_positive, maximum, most
from nnc.ops import Add, Div, Mul, Sub
from nnc.ops.quantizing import Grid

_FLOAT64 = np.dtype(np.float64)
_WHOLE = (0.0, 1.0)


@dataclass(frozen=True)
class _Axis:
    """Coordinates are float32, as in ONNX Runtime: their last bit decides which of two equally near inputs is read."""

    extent: Extent
    size: Extent
    scale: Value
    region: tuple[float, float] = _WHOLE

    @property
    def is_kept(self) -> Value:
        """Such an axis is left alone, although not every transformation would leave it so."""
        if self.region != _WHOLE:
            return constant(False)
        return settled(ops.And(ops.Equal(constant(self.size, INT64), self.extent), ops.Equal(self.scale, 1)))

    @property
    def steps(self) -> Value:
        return ops.arange(self.size, FLOAT32)

    def asymmetric(self) -> Value:
        return Div(self.steps, self.scale)

    def tf_half_pixel_for_nn(self) -> Value:
        return _chosen(self.is_kept, self.steps, Div(Add(self.steps, 0.5), self.scale))

    def half_pixel(self) -> Value:
        return Sub(Div(Add(self.steps, 0.5), self.scale), 0.5)

    def pytorch_half_pixel(self) -> Value:
        return Mul(self.half_pixel(), is_positive(self.size - 1))

    def half_pixel_symmetric(self) -> Value:
        half = Mul(constant(self.extent, FLOAT32), 0.5)
        offset = cast(Mul(half, Sub(1, Div(self.size, Mul(self.scale, self.extent)))), _FLOAT64)
        centres = Div(Add(ops.arange(self.size, _FLOAT64), 0.5), cast(self.scale, _FLOAT64))
        return cast(Sub(Add(offset, centres), 0.5), FLOAT32)

    def align_corners(self) -> Value:
        return Div(Mul(self.steps, self.extent - 1), maximum(self.size - 1, 1))

    def tf_crop_and_resize(self) -> Value:
        (start, end), last = np.array(self.region, FLOAT32), self.extent - 1
        spread = Add(Mul(start, last), Div(Mul(Mul(self.steps, end - start), last), maximum(self.size - 1, 1)))
        return ops.Where(ops.Equal(constant(self.size, INT64), 1), Mul(0.5 * (start + end), last), spread)


_COORDINATES: dict[str, Callable[[_Axis], Value]] = {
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

_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "round_prefer_floor": lambda x: ops.Ceil(Sub(Sub(cast(x, _FLOAT64), 0.5), _TIE)),
    "round_prefer_ceil": lambda x: ops.Floor(Add(Add(cast(x, _FLOAT64), 0.5), _TIE)),
    "floor": ops.Floor,
    "ceil": ops.Ceil,
}


def _is_true(condition: Value) -> bool:
    return condition.data is not None and bool(condition.data.all())


def _chosen(condition: Value, if_true: Value, if_false: Value) -> Value:
    if condition.data is None:
        return ops.Where(condition, if_true, if_false)
    return if_true if condition.data else if_false


def _triangle(distance: Value) -> Value:
    return ops.relu(Sub(1, distance))


def _stretch(axis: _Axis, radius: int) -> tuple[Value, Extent]:
    """How much wider antialiasing makes a kernel, and how far that reaches."""
    stretch = ops.Max(Div(1, cast(axis.scale, _FLOAT64)), 1) if axis.size != 0 else constant(1.0)
    if stretch.data is not None:
        return stretch, ceil(radius * float(stretch.data))
    return stretch, maximum(divide_up(2 * radius * axis.extent, maximum(2 * axis.size - 1, 1)), radius)


def _filtered(
    coordinates: Value, kernel: Callable[[Value], Value], stretch: Value, reach: Extent
) -> tuple[Value, Value]:
    column = ops.unsqueeze(cast(coordinates, _FLOAT64), [1])
    indices = Add(ops.Floor(column), Add(ops.arange(2 * reach, _FLOAT64), 1 - reach))
    return indices, kernel(Div(ops.Abs(Sub(indices, column)), stretch))


def _normalized(weights: Value) -> Value:
    totals = ops.Reduce("sum", (1,))(weights)
    return Div(weights, ops.Where(ops.Equal(totals, 0), 1, totals))


def _is_inside(places: Value, extent: Extent) -> Value:
    return ops.And(ops.LessEqual(0, places), ops.LessEqual(places, extent - 1))


def _scaled_axes(extents: Shape, operand: Value) -> list[tuple[Extent, Value]]:
    ops.require(operand.shape == (len(extents),), f"its scales {operand.type} do not fit {len(extents)} axes")
    scales = [settled(ops.Gather(0)(cast(operand, FLOAT32), np.int64(k))) for k in range(len(extents))]
    stated = [float(scale.data) for scale in scales if scale.data is not None]
    ops.require(all(0 < scale < np.inf for scale in stated), f"its scales {stated} do not fit {len(extents)} axes")
    return [(scaled_extent(extent, scale), scale) for extent, scale in zip(extents, scales, strict=True)]


def _sized_axes(extents: Shape, sizes: Sequence[Extent], policy: str) -> list[tuple[Extent, Value]]:
    fits = len(sizes) == len(extents) and min(map(most, sizes)) >= 0 and 0 not in extents
    ops.require(fits, f"cannot resize the extents {list(extents)} to {list(sizes)}")
    scales = [
        constant(1, FLOAT32) if size == extent else settled(Div(constant(size, FLOAT32), maximum(extent, 1)))
        for size, extent in zip(sizes, extents, strict=True)
    ]
    policies = {"stretch": None, "not_larger": ops.Min, "not_smaller": ops.Max}
    if pick := choose("keep_aspect_ratio_policy", policy, policies):
        scale = settled(reduce(pick, scales))
        return [(known_extents(cast(Add(Mul(scale, extent), 0.5), INT64), "size")[0], scale) for extent in extents]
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
        "mode", mode, {"nearest": None, "linear": (_triangle, 1), "cubic": (partial(cubic, a=cubic_coeff_a), 2)}
    )
    crops = locate is _Axis.tf_crop_and_resize
    resized = _axes(x, axes, roi if crops else None, scales, sizes, keep_aspect_ratio_policy)

    taps, insides = {}, []
    for number, axis in resized.items():
        coordinates = locate(axis)
        if blend is None:
            taps[number] = ops.Taps.nearest(choose("nearest_mode", nearest_mode, _ROUNDINGS)(coordinates))
        else:
            kernel, radius = blend
            width = _stretch(axis, radius) if antialias else (constant(1.0), radius)
            indices, weights = _filtered(coordinates, kernel, *width)
            weights = Mul(weights, cast(_is_inside(indices, axis.extent), _FLOAT64)) if exclude_outside else weights
            taps[number] = ops.Taps(indices, _normalized(weights))
        if crops:
            insides.append(ops.reshape(_is_inside(coordinates, axis.extent), along(number, x.rank)))
    if blend and x.dtype in ops.BYTES:  # A quantized tensor keeps its scale, so any grid serves.
        grid = Grid(np.ones((), FLOAT32), np.zeros((), x.dtype))
        result = grid.quantize(ops.resize(grid.dequantize(x), taps))
    else:
        result = ops.resize(x, taps)
    return result if all(map(_is_true, insides)) else ops.Where(reduce(ops.And, insides), result, extrapolation_value)


def _axes(
    x: Value, axes: Ints, roi: Value | None, scales: Value | None, sizes: Value | None, policy: str
) -> dict[int, _Axis]:
    """Those that change."""
    numbers = distinct_axes(axes or range(x.rank), x.rank)
    extents = tuple(x.shape[number] for number in numbers)
    given = [operand for operand in (scales, sizes) if operand and operand.size]
    ops.require(len(given) == 1, "it needs either scales or sizes")
    if given[0] is sizes:
        targets = _sized_axes(extents, counted_extents(given[0], "size"), policy)
    else:
        targets = _scaled_axes(extents, given[0])
    TensorType(tuple(size for size, _ in targets), x.dtype)  # Refuses an absurd size before its tables are built.
    bounds = known(roi, "region").tolist() if roi and roi.size else [0.0] * len(numbers) + [1.0] * len(numbers)
    ops.require(np.shape(bounds) == (2 * len(numbers),), f"its region does not fit {len(numbers)} axes")
    regions = zip(bounds[: len(numbers)], bounds[len(numbers) :], strict=True)
    rows = zip(numbers, extents, targets, regions, strict=True)
    found = {number: _Axis(extent, size, scale, region) for number, extent, (size, scale), region in rows}
    return {number: axis for number, axis in found.items() if not _is_true(axis.is_kept)}


@converts("Resize")
@converts("Upsample", since=9)
def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    """Opsets before 11 leave the coordinates open. These are ONNX Runtime's."""
    if choose("mode", mode, {"nearest": False, "linear": True, "bilinear": True}):
        return resize(x, None, scales, mode="linear", coordinate_transformation_mode="asymmetric")
    taps = {}
    for number, axis in _axes(x, (), None, scales, None, "stretch").items():
        places = axis.asymmetric()
        taps[number] = ops.Taps.nearest(_chosen(ops.Less(axis.scale, 1), ops.Ceil(places), ops.Floor(places)))
    return ops.resize(x, taps)


@converts("Upsample", since=7)
def upsample_by_attribute(x: Value, *, scales: Sequence[float], mode: str = "nearest") -> Value:
    return upsample(x, constant(scales, FLOAT32), mode=mode)


@converts("Upsample")
def upsample_image(x: Value, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Value:
    return upsample_by_attribute(x, scales=(1, 1, height_scale, width_scale), mode=mode)
