"""Operators that read or write at indices which another tensor holds."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from nnc import ops
from nnc.importers import selection
from nnc.importers.offsets import counted_extents
from nnc.importers.operands import cast, require_integers, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common.lengths import length
from nnc.ir import INT32, INT64, DType, Extent, Value, constant, fixed, maximum, minimum

_COMBINED_BY = {"sum": ops.Add, "product": ops.Mul, "max": ops.Max, "min": ops.Min}


def _positions(extent: Extent) -> Value:
    return ops.arange(extent, INT32)


def above_diagonal(rows: Extent, columns: Extent) -> Value:
    """For each element of a matrix, its column less its row."""
    return ops.Sub(_positions(columns), ops.unsqueeze(_positions(rows), [1]))


def _checked(indices: Value, extent: Extent) -> Value:
    """The same indices, as int32. Looking them up makes one out of range an error before arithmetic can hide it."""
    return ops.Gather(0)(_positions(extent), indices)


def _flat_indices(indices: Value, shape: Sequence[Extent]) -> Value:
    """Coordinates along the last axis, as row-major positions in `shape`."""
    parts = ops.split(indices, -1, [1] * len(shape))
    terms = [ops.Mul(_checked(part, shape[axis]), prod(shape[axis + 1 :])) for axis, part in enumerate(parts)]
    return ops.squeeze(reduce(ops.Add, terms), [-1])


def _coordinate_count(indices: Value, shape: Sequence[Extent]) -> int:
    ops.require(indices.rank > 0 and 0 < indices.shape[-1] <= len(shape), f"{indices.type} cannot index {list(shape)}")
    return fixed(indices.shape[-1])


def gather(x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    axis = ops.normalize_axis(axis, x.rank)
    batch_rank = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if batch_rank == 0:
        return ops.Gather(axis)(x, indices)
    batch, between, after = x.shape[:batch_rank], x.shape[batch_rank:axis], x.shape[axis + 1 :]
    ops.require(0 < batch_rank <= axis and indices.shape[:batch_rank] == batch, f"{indices.type} cannot index {x.type}")
    picked = indices.shape[batch_rank:]
    starts = ops.Mul(ops.reshape(_positions(prod(x.shape[:axis])), (prod(batch), prod(between), 1)), x.shape[axis])
    rows = ops.Add(ops.reshape(_checked(indices, x.shape[axis]), (prod(batch), 1, prod(picked))), starts)
    table = ops.reshape(x, (prod(x.shape[: axis + 1]), prod(after)))
    return ops.reshape(ops.Gather(0)(table, rows), (*x.shape[:axis], *picked, *after))


def gather_nd(x: Value, indices: Value) -> Value:
    count = _coordinate_count(indices, x.shape)
    table = ops.reshape(x, (prod(x.shape[:count]), *x.shape[count:]))
    return ops.Gather(0)(table, _flat_indices(indices, x.shape[:count]))


def _one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = 0) -> Value:
    require_integers(indices, "indices")
    axis = ops.normalize_axis(axis, indices.rank + 1)
    classes = with_rank(ops.arange(length(depth, "depth")), indices.rank + 1 - axis)
    is_hot = ops.Equal(ops.unsqueeze(cast(indices, INT64), [axis]), classes)
    return ops.Where(is_hot, ops.reshape(on, ()), ops.reshape(off, ()))


def _reverse_sequence(x: Value, reversed_steps: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    order = [ops.normalize_axis(axis, x.rank) for axis in (batch_dim, seq_dim)]
    order += [axis for axis in range(x.rank) if axis not in order]
    sequences = ops.transpose(x, order)
    batch, steps = sequences.shape[:2]
    mirrored = ops.Sub(ops.reshape(_checked(reversed_steps, steps + 1), (batch, 1)), ops.Add(_positions(steps), 1))
    sources = ops.Where(ops.Less(mirrored, 0), _positions(steps), mirrored)
    return ops.transpose(gather(sequences, sources, axis=1, batch_dims=1), np.argsort(order).tolist())


def matrix_diag(diagonal: Value) -> Value:
    size = diagonal.shape[ops.normalize_axis(-1, diagonal.rank)]
    return ops.Where(ops.Equal(above_diagonal(size, size), 0), ops.unsqueeze(diagonal, [-1]), 0)


def _matrix_set_diag(x: Value, diagonal: Value) -> Value:
    fits = x.rank >= 2 and diagonal.shape == (*x.shape[:-2], minimum(*x.shape[-2:]))
    ops.require(fits, f"{diagonal.type} is not a diagonal of {x.type}")
    rows, columns = x.shape[-2:]
    is_on = ops.Equal(above_diagonal(rows, columns), 0)
    return ops.Where(is_on, ops.unsqueeze(diagonal, [-1 if rows <= columns else -2]), x)


def _where(condition: Value) -> Value:
    return cast(selection.coordinates(selection.true_places(condition), condition.shape, axis=1), INT64)


def unique(x: Value, axis: int, index_type: DType) -> list[Value]:
    """The distinct slices in the order in which they occur, which of them each slice is, and how often each occurs."""
    found = selection.distinct(x, axis, is_sorted=False)
    return [ops.Gather(axis)(x, found.firsts), cast(found.inverse, index_type), cast(found.counts, index_type)]


def _combine(x: Value, segments: Value, count: Extent, reduction: ops.Reduction, empty: float) -> Value:
    """Result k reduces the parts of x whose segment is k. Parts with a negative segment are left out."""
    require_integers(segments, "indices")
    ops.require(x.shape[: segments.rank] == segments.shape, f"its indices {segments.type} do not fit {x.type}")
    segments = cast(segments, INT64)
    places = ops.Where(ops.Less(segments, 0), np.int32(-1), _checked(ops.Max(segments, 0), maximum(count, 1)))
    start = ops.broadcast_to(constant(empty, x.dtype), (count, *x.shape[segments.rank :]))
    return ops.Scatter(_COMBINED_BY[reduction])(start, places, x)


def unsorted_segment(reduction: ops.Reduction) -> Converter:
    def convert(x: Value, segments: Value, count: Value) -> Value:
        ops.require(x.dtype.kind != "b", f"the {reduction} of bool is not defined")
        extremes = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        empty = {"sum": 0, "product": 1, "max": extremes.min, "min": extremes.max}[reduction]
        return _combine(x, segments, length(count, "segment count"), reduction, empty)

    return convert


def _segment_sum(x: Value, segments: Value) -> Value:
    require_integers(segments, "segments")
    last = ops.Reduce("max", (0,))(ops.pad(ops.reshape(cast(segments, INT64), [segments.size]), [(1, 0)], fill=-1))
    return _combine(x, segments, length(ops.Add(last, 1), "segment count"), "sum", 0)


def scatter(indices: Value, updates: Value, shape: Sequence[Extent]) -> Value:
    """Zeros, with the updates added at their coordinates."""
    return scatter_into(ops.broadcast_to(constant(0, updates.dtype), shape), indices, updates, ops.Add)


def scatter_into(x: Value, indices: Value, updates: Value, combine: ops.Function | None) -> Value:
    count = _coordinate_count(indices, x.shape)
    rows = ops.reshape(x, (prod(x.shape[:count]), *x.shape[count:]))
    return ops.reshape(ops.Scatter(combine)(rows, _flat_indices(indices, x.shape[:count]), updates), x.shape)


def _sparse_to_dense(
    indices: Value, shape: Value, values: Value, default: Value, *, validate_indices: bool = False
) -> Value:
    """`validate_indices` asks for sorted indices, which changes no result. Of equal ones, the last wins."""
    dense = values.type.with_shape(counted_extents(shape, "shape"))
    coordinates = indices if indices.rank > 1 else ops.reshape(indices, (indices.size, 1))
    require_rank(coordinates, 2, "indices")
    ops.require(_coordinate_count(coordinates, dense.shape) == dense.rank, f"{indices.type} cannot index {dense}")
    defaults = ops.broadcast_to(ops.reshape(default, ()), dense.shape)
    return scatter_into(defaults, coordinates, ops.broadcast_to(values, coordinates.shape[:1]), None)


CONVERTERS: dict[str, Converter] = {
    "GatherNd": gather_nd,
    "MatrixDiag": matrix_diag,
    "MatrixSetDiag": _matrix_set_diag,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
    "ScatterNd": lambda indices, updates, shape: scatter(indices, updates, counted_extents(shape, "shape")),
    "SegmentSum": _segment_sum,
    "SparseToDense": _sparse_to_dense,
    "UnsortedSegmentMax": unsorted_segment("max"),
    "UnsortedSegmentMin": unsorted_segment("min"),
    "UnsortedSegmentProd": unsorted_segment("product"),
    "UnsortedSegmentSum": unsorted_segment("sum"),
    "Where": _where,
}
