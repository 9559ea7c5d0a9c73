"""Sampling at places that are computed at run time, as weighted gathers."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from math import prod

from nnc import ops
from nnc.importers.layers import places_along
from nnc.importers.onnx.operators.common import choose, converts, spatial_axes
from nnc.importers.operands import cast
from nnc.ir import INT32, Extent, Value, constant, maximum

# Along one axis, the coordinate of each neighbour, with its weight unless it is the only one.
_Neighbours = list[tuple[Value, Value | None]]

_CUBIC_A = -0.75


def _nearest(place: Value) -> _Neighbours:
    return [(ops.Round(place), None)]


def _linear(place: Value) -> _Neighbours:
    below = ops.Floor(place)
    fraction = ops.Sub(place, below)
    return [(below, ops.Sub(1, fraction)), (ops.Add(below, 1), fraction)]


def _cubic(place: Value) -> _Neighbours:
    near, far = (_CUBIC_A + 2, -_CUBIC_A - 3, 0, 1), tuple(_CUBIC_A * c for c in (1, -5, 8, -4))
    neighbours: _Neighbours = []
    for offset, (leading, second, *rest) in (-1, far), (0, near), (1, near), (2, far):
        neighbour = ops.Add(ops.Floor(place), offset)
        distance = ops.Abs(ops.Sub(place, neighbour))
        weight = ops.Add(ops.Mul(distance, leading), second)
        for coefficient in rest:
            weight = ops.Add(ops.Mul(weight, distance), coefficient)
        neighbours.append((neighbour, weight))
    return neighbours


_MODES: dict[str, Callable[[Value], _Neighbours]] = {
    "nearest": _nearest,
    "linear": _linear,
    "cubic": _cubic,
    "bilinear": _linear,
    "bicubic": _cubic,
}


def _reflected(place: Value, extent: Extent, align_corners: bool) -> Value:
    low, span = (0.0, maximum(extent - 1, 1)) if align_corners else (-0.5, extent)
    high = ops.Add(constant(span, place.dtype), low)
    return ops.Sub(high, ops.Abs(ops.Sub(ops.FloorMod(ops.Sub(place, low), 2 * span), span)))


@converts("GridSample")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    rank = len(spatial_axes(x))
    fits = grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], rank)
    ops.require_at_least(prod(x.shape[2:]) * fits, 1, f"the grid {grid.type} does not fit {x.type}")
    find, border = (
        choose("mode", mode, _MODES),
        choose("padding_mode", padding_mode, {"zeros": 1, "border": 0, "reflection": 0}),
    )
    reflects = padding_mode == "reflection"

    def neighbours(extent: Extent, normalized: Value) -> _Neighbours:
        half = ops.Mul(constant(extent - 1 if align_corners else extent, grid.dtype), 0.5)
        place = ops.Mul(ops.Add(normalized, 1), half)
        place = place if align_corners else ops.Sub(place, 0.5)
        if reflects and find is _nearest:  # Reflecting changes which way a tie rounds.
            place = _reflected(place, extent, bool(align_corners))
        return [(_reflected(at, extent, bool(align_corners)) if reflects else at, weight) for at, weight in find(place)]

    by_axis = list(map(neighbours, x.shape[2:], reversed(ops.split(grid, -1, [1] * rank))))
    images = places_along(x.shape[0], 0, grid.rank, INT32)
    return ops.channels_first(_weighted_sum(ops.channels_last(x), images, by_axis, border))


def interpolated(pixels: Value, images: Value, places: Sequence[Value]) -> Value:
    """Linearly, with zeros outside `pixels` [n, *spatial, channels]. The other operands' last axis has extent 1."""
    return _weighted_sum(pixels, images, list(map(_linear, places)), border=1)


def _weighted_sum(pixels: Value, images: Value, by_axis: Sequence[_Neighbours], border: int) -> Value:
    """With a border of zeros, or with none, clamping the coordinates serves every padding mode."""
    padded = ops.pad(pixels, [(0, 0), *[(border, border)] * len(by_axis), (0, 0)])
    rows = ops.reshape(padded, (prod(padded.shape[:-1]), pixels.shape[-1]))

    def offsets(axis: int, coordinate: Value) -> Value:
        index = ops.Add(ops.clip(cast(coordinate, INT32), -border, pixels.shape[axis] - 1 + border), border)
        return ops.Mul(index, prod(padded.shape[axis + 1 : -1]))

    by_axis = [[(offsets(axis, at), weight) for at, weight in found] for axis, found in enumerate(by_axis, 1)]
    starts = ops.Mul(images, prod(padded.shape[1:-1]))
    terms = []
    for corner in product(*by_axis):
        term = ops.Gather(0)(rows, ops.squeeze(reduce(ops.Add, (row for row, _ in corner), starts), [-1]))
        if weights := [weight for _, weight in corner if weight]:
            dtype = pixels.dtype if pixels.dtype.kind == "f" else weights[0].dtype
            term = ops.Mul(cast(term, dtype), cast(reduce(ops.Mul, weights), dtype))
        terms.append(term)
    return cast(reduce(ops.Add, terms), pixels.dtype)
