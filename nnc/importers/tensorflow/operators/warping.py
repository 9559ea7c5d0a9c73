"""Projective warps, whose transforms may depend on the data."""

from collections.abc import Callable

from nnc import ops
from nnc.importers.operands import cast, extents, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, INT32, Extent, Value, constant, maximum


def _reflected(place: Value, extent: Extent) -> Value:
    turned = ops.Abs(ops.Sub(ops.FloorMod(ops.Add(place, 0.5), 2 * extent), extent))
    return ops.Sub(ops.Sub(constant(extent, FLOAT32), 0.5), turned)


def _wrapped(place: Value, extent: Extent) -> Value:
    """TensorFlow counts the turns in spans of extent - 1, but takes whole extents off."""
    turns = ops.Floor(ops.Div(ops.Abs(place), maximum(extent - 1, 1)))
    before, after = ops.Add(place, ops.Mul(ops.Add(turns, 1), extent)), ops.Sub(place, ops.Mul(turns, extent))
    return ops.Where(ops.Less(place, 0), before, ops.Where(ops.Less(extent - 1, place), after, place))


_FILL_MODES: dict[str, Callable[[Value, Extent], Value]] = {
    "NEAREST": lambda place, extent: place,
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


def _sources(transforms: Value, height: Extent, width: Extent) -> tuple[Value, Value, Value]:
    """The row and the column that each output pixel reads, and whether they lie at infinity."""
    t = ops.split(ops.reshape(transforms, (-1, 1, 1, 8)), 3, [1] * 8)
    y, x = with_rank(ops.arange(height, FLOAT32), 3), with_rank(ops.arange(width, FLOAT32), 2)
    across, down, depth = (
        ops.Add(ops.Add(ops.Mul(a, x), ops.Mul(b, y)), c) for a, b, c in (t[:3], t[3:6], (*t[6:], constant(1, FLOAT32)))
    )
    return ops.Div(down, depth), ops.Div(across, depth), ops.Equal(depth, 0)


def _projective_transform(
    x: Value, transforms: Value, size: Value, fill: Value | None = None, *, interpolation: str, fill_mode: str
) -> Value:
    require_rank(x, 4)
    ops.require(transforms.shape in ((1, 8), (x.shape[0], 8)), f"its transforms {transforms.type} do not fit {x.type}")
    ops.require(interpolation in ("NEAREST", "BILINEAR"), f"there is no interpolation {interpolation!r}")
    ops.require(fill_mode in (*_FILL_MODES, "CONSTANT"), f"there is no fill_mode {fill_mode!r}")
    images, height, width, channels = x.shape
    rows, columns, is_lost = _sources(transforms, *extents(size, "size", 2))
    if fold := _FILL_MODES.get(fill_mode):
        rows, columns = ops.clip(fold(rows, height), 0, height - 1), ops.clip(fold(columns, width), 0, width - 1)
    outside = cast(ops.reshape(fill, ()), x.dtype) if fill else constant(0, x.dtype)
    table = ops.reshape(x, (images * height * width, channels))
    first_rows = ops.Mul(with_rank(ops.arange(images, INT32), 4), height)

    def pixels(row: Value, column: Value) -> Value:
        inside = ops.And(*(ops.Equal(at, ops.clip(at, 0, n - 1)) for at, n in ((row, height), (column, width))))
        y, x = (cast(ops.Where(inside, at, 0), INT32) for at in (row, column))
        places = ops.Add(ops.Mul(ops.Add(y, first_rows), width), x)
        return ops.Where(inside, ops.Gather(0)(table, ops.squeeze(places, [3])), outside)

    def sampled(place: Value, at: Callable[[Value], Value]) -> Value:
        if interpolation == "NEAREST":  # A half rounds away from zero.
            return at(ops.Mul(ops.Sign(place), ops.Floor(ops.Add(ops.Abs(place), 0.5))))
        below = ops.Floor(place)
        above = ops.Add(below, 1)
        low, high = cast(at(below), FLOAT32), cast(at(above), FLOAT32)
        return ops.Add(ops.Mul(ops.Sub(above, place), low), ops.Mul(ops.Sub(place, below), high))

    warped = sampled(rows, lambda row: sampled(columns, lambda column: pixels(row, column)))
    return ops.Where(is_lost, outside, cast(warped, x.dtype))


CONVERTERS: dict[str, Converter] = dict.fromkeys(
    ["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"], _projective_transform
)
