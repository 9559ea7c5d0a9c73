"""Layers that move elements."""

from itertools import pairwise
from math import prod

from nnc import ops
from nnc.importers.caffe.prototxt import Message, Repeated, repeated
from nnc.importers.layers import tile_axis
from nnc.importers.source import Converter, Layer
from nnc.ir import Value


def _concat(*parts: Value, axis: int = 1, concat_dim: int | None = None) -> Value:
    return ops.concat(parts, axis if concat_dim is None else concat_dim)


def _slice(
    x: Value, *, layer: Layer, axis: int = 1, slice_dim: int | None = None, slice_point: Repeated[int] = None
) -> list[Value]:
    axis = ops.normalize_axis(axis if slice_dim is None else slice_dim, x.rank)
    count, extent, points = len(layer.outputs), x.shape[axis], repeated(slice_point)
    ops.require(len(points) in (0, count - 1), f"its slice points {points} do not make {count} parts")
    sizes = [end - start for start, end in pairwise([0, *points, extent])] if points else [extent // count] * count
    return ops.split(x, axis, sizes)


def _flatten(x: Value, *, axis: int = 1, end_axis: int = -1) -> Value:
    start, end = ops.normalize_axis(axis, x.rank), ops.normalize_axis(end_axis, x.rank) + 1
    return ops.reshape(x, (*x.shape[:start], prod(x.shape[start:end]), *x.shape[end:]))


def _reshape(x: Value, *, shape: Message | None = None, axis: int = 0, num_axes: int = -1) -> Value:
    """`shape` replaces `num_axes` axes from `axis` on. In it, 0 keeps an extent."""
    start = ops.normalize_axis(axis, x.rank + 1)
    end = x.rank if num_axes == -1 else start + num_axes
    ops.require(set(shape or ()) <= {"dim"} and start <= end <= x.rank, f"its shape does not fit {x.type}")
    extents = [n or x.shape[start + k] for k, n in enumerate(repeated(dict(shape or {}).get("dim")))]
    return ops.reshape(x, (*x.shape[:start], *extents, *x.shape[end:]))


def _crop(x: Value, like: Value, *, axis: int = 2, offset: Repeated[int] = None) -> Value:
    axes, offsets = range(ops.normalize_axis(axis, x.rank), x.rank), repeated(offset) or [0]
    ops.require(like.rank == x.rank and len(offsets) in (1, len(axes)), f"its offsets {offsets} do not fit {x.type}")
    kept = {k: slice(start, start + like.shape[k]) for k, start in zip(axes, offsets * len(axes), strict=False)}
    ops.require(all(s.start >= 0 and s.stop <= x.shape[k] for k, s in kept.items()), f"the crop leaves {x.type}")
    return ops.slice_axes(x, kept)


def _tile(x: Value, *, tiles: int, axis: int = 1) -> Value:
    return tile_axis(x, axis, tiles)


def _permute(x: Value, *, order: Repeated[int] = None) -> Value:
    """The axes that `order` leaves out follow it."""
    first = repeated(order)
    return ops.transpose(x, [*first, *(axis for axis in range(x.rank) if axis not in first)])


CONVERTERS: dict[str, Converter] = {
    "Concat": _concat,
    "Crop": _crop,
    "Flatten": _flatten,
    "Permute": _permute,
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": lambda x, *, layer: [x] * len(layer.outputs),
    "Tile": _tile,
}
