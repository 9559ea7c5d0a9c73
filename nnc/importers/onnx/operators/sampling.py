"""Sampling at places that are computed at run time, as weighted gathers."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.onnx.operators.common import along, cast, choose, spatial_axes
from nnc.importers.onnx.operators.table import converts
from nnc.ir import INT32, Value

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


def _reflected(place: Value, extent: int, align_corners: bool) -> Value:
    low, span = (0.0, max(extent - 1, 1)) if align_corners else (-0.5, extent)
    return ops.Sub(low + span, ops.Abs(ops.Sub(ops.FloorMod(ops.Sub(place, low), 2 * span), span)))


@converts("GridSample")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    rank = len(spatial_axes(x))
    fits = grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], rank) and all(x.shape[2:])
    ops.require(fits, f"the grid {grid.type} does not fit {x.type}")
    find, border = (
        choose("mode", mode, _MODES),
        choose("padding_mode", padding_mode, {"zeros": 1, "border": 0, "reflection": 0}),
    )
    # With a border of zeros, clamping the coordinates serves every padding mode.
    pixels = ops.pad(ops.channels_last(x), [(0, 0), *[(border, border)] * rank, (0, 0)])
    rows = ops.reshape(pixels, (prod(pixels.shape[:-1]), x.shape[1]))

    def neighbours(axis: int, normalized: Value) -> _Neighbours:
        """With the offsets of their rows in place of coordinates."""
        extent, stride = x.shape[2 + axis], prod(pixels.shape[2 + axis : -1])
        place = ops.Mul(ops.Add(normalized, 1), (extent - 1 if align_corners else extent) / 2)
        place = place if align_corners else ops.Sub(place, 0.5)
        reflects = padding_mode == "reflection"
        if reflects and find is _nearest:  # Reflecting changes which way a tie rounds.
            place = _reflected(place, extent, bool(align_corners))
        found = []
        for coordinate, weight in find(place):
            inside = _reflected(coordinate, extent, bool(align_corners)) if reflects else coordinate
            index = ops.Add(ops.clip(cast(inside, INT32), -border, extent - 1 + border), border)
            found.append((ops.Mul(index, stride), weight))
        return found

    by_axis = [neighbours(axis, column) for axis, column in enumerate(reversed(ops.split(grid, -1, [1] * rank)))]
    images = (np.arange(x.shape[0], dtype=INT32) * prod(pixels.shape[1:-1])).reshape(along(0, grid.rank))
    terms = []
    for corner in product(*by_axis):
        term = ops.Gather(0)(rows, ops.squeeze(ops.Add(reduce(ops.Add, (row for row, _ in corner)), images), [-1]))
        if weights := [weight for _, weight in corner if weight]:
            dtype = x.dtype if x.dtype.kind == "f" else grid.dtype
            term = ops.Mul(cast(term, dtype), cast(reduce(ops.Mul, weights), dtype))
        terms.append(term)
    return ops.channels_first(cast(reduce(ops.Add, terms), x.dtype))
