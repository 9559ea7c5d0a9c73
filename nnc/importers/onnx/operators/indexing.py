"""Operators that pick or place elements by index."""

from functools import reduce
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.layers import places_along
from nnc.importers.offsets import counted_extents
from nnc.importers.onnx.operators.common import choose, converts, scalar
from nnc.importers.operands import cast, with_rank
from nnc.ir import INT32, INT64, Extent, Value, constant, fixed, is_sized, most
from nnc.ops.checks import replaced

_SCATTER_REDUCTIONS = {"none": None, "add": ops.Add, "mul": ops.Mul, "max": ops.Max, "min": ops.Min}


@converts("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = ops.normalize_axis(axis, x.rank)
    if indices.data is not None:
        _offsets(indices, most(x.shape[axis]), 1)  # A constant index that is out of range need not wait for a run.
    return ops.Gather(axis)(x, indices)


def _offsets(indices: Value, extent: Extent, stride: Extent) -> Value:
    """indices * stride. Looking it up wraps negative indices, and refuses those that would land in another row."""
    return ops.Gather(0)(_multiples(extent, stride), indices)


def _multiples(count: Extent, stride: Extent) -> Value:
    return ops.arange(count, INT32) if stride == 1 else ops.Mul(ops.arange(count, INT32), stride)


def _element_indices(x: Value, indices: Value, axis: int) -> Value:
    """The flat positions in x of the elements that `indices` names along `axis`."""
    axis = ops.normalize_axis(axis, x.rank)
    problem = f"the indices {indices.type} do not fit {x.type}"
    ops.require(indices.rank == x.rank, problem)
    lines = constant(0, INT32)
    for k in (k for k in range(x.rank) if k != axis):
        ops.require_at_least(x.shape[k], indices.shape[k], problem)
        if indices.shape[k] != 1:
            lines = ops.Add(lines, ops.Mul(places_along(indices.shape[k], k, x.rank, INT32), prod(x.shape[k + 1 :])))
    return ops.Add(_offsets(indices, x.shape[axis], prod(x.shape[axis + 1 :])), lines)


def _row_indices(x: Value, indices: Value, batch_rank: int) -> tuple[Value, Value]:
    """x with its indexed axes as one, and the rows of that which the tuples in `indices` name."""
    fits = 0 <= batch_rank < indices.rank and 0 < indices.shape[-1] <= x.rank - batch_rank
    batch = x.shape[:batch_rank]
    ops.require(fits and indices.shape[:batch_rank] == batch, f"the indices {indices.type} do not fit {x.type}")
    depth = fixed(indices.shape[-1])
    end = batch_rank + depth
    offsets = [
        _offsets(ops.squeeze(column, [-1]), x.shape[axis], prod(x.shape[axis + 1 : end]))
        for axis, column in enumerate(ops.split(indices, -1, [1] * depth), batch_rank)
    ]
    if batch:
        starts = _multiples(prod(batch), prod(x.shape[batch_rank:end]))
        offsets.append(with_rank(ops.reshape(starts, batch), indices.rank - 1))
    return ops.reshape(x, (prod(x.shape[:end]), *x.shape[end:])), reduce(ops.Add, offsets)


@converts("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return ops.Gather(0)(ops.reshape(x, [x.size]), _element_indices(x, indices, axis))


@converts("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return ops.Gather(0)(*_row_indices(x, indices, batch_dims))


@converts("Scatter")
@converts("ScatterElements")
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    places = _element_indices(x, indices, axis)
    return ops.reshape(_scatter(ops.reshape(x, [x.size]), places, updates, reduction), x.shape)


@converts("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return ops.reshape(_scatter(*_row_indices(x, indices, 0), updates, reduction), x.shape)


def _scatter(rows: Value, places: Value, updates: Value, reduction: str) -> Value:
    for given, needed in zip(updates.shape, places.shape, strict=False):
        if is_sized(given, needed):
            ops.require_equal(given, needed, f"the updates {updates.type} do not fit the indices")
    if reduction == "mean":
        return _scatter_mean(rows, places, updates)
    return ops.Scatter(choose("reduction", reduction, _SCATTER_REDUCTIONS))(rows, places, updates)


def _scatter_mean(rows: Value, places: Value, updates: Value) -> Value:
    """Of a row and its updates, summed in 64 bits. Integers round down."""
    wide = np.dtype(f"{rows.dtype.kind.replace('b', 'u')}8")
    add, one = ops.Scatter(ops.Add), constant(1, wide)
    total = add(cast(rows, wide), places, cast(updates, wide))
    counts = add(ops.broadcast_to(one, rows.shape[:1]), places, ops.broadcast_to(one, places.shape))
    counts = with_rank(counts, rows.rank)
    floored = total if wide.kind == "f" else ops.Sub(total, ops.FloorMod(total, counts))
    return cast(ops.Div(floored, counts), rows.dtype)


@converts("TensorScatter")
def tensor_scatter(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis, wraps = ops.normalize_axis(axis, cache.rank), choose("mode", mode, {"linear": False, "circular": True})
    fits = axis > 0 and update.rank == cache.rank and update.shape == replaced(cache.shape, axis, update.shape[axis])
    ops.require(fits, f"the update {update.type} does not fit axis {axis} of {cache.type}")
    first = with_rank(starts or constant(0, INT64), axis + 1)
    steps = ops.Add(first, ops.arange(update.shape[axis]))
    steps = ops.broadcast_to(ops.FloorMod(steps, cache.shape[axis]) if wraps else steps, update.shape[: axis + 1])
    lines = ops.reshape(_multiples(prod(cache.shape[:axis]), cache.shape[axis]), (*cache.shape[:axis], 1))
    rows = ops.reshape(cache, (prod(cache.shape[: axis + 1]), *cache.shape[axis + 1 :]))
    return ops.reshape(ops.Scatter()(rows, ops.Add(_offsets(steps, cache.shape[axis], 1), lines), update), cache.shape)


@converts("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    (count,), axis = (
        counted_extents(cast(scalar(depth, "depth"), INT64), "depth"),
        ops.normalize_axis(axis, indices.rank + 1),
    )
    ops.require(most(count) > 0 and values.shape == (2,), "it needs a positive depth and two values")
    wanted = ops.unsqueeze(cast(indices, INT64), [axis])
    wanted = ops.Where(ops.Less(wanted, 0), ops.Add(wanted, count), wanted)
    off, on = ops.split(values, 0, [1, 1])
    return ops.Where(ops.Equal(wanted, places_along(count, axis, wanted.rank)), on, off)


@converts("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    ops.require(x.rank >= 2, f"expected matrices, not {x.type}")
    diagonals = ops.Sub(places_along(x.shape[-1], 1, 2), places_along(x.shape[-2], 0, 2))
    limit = scalar(k, "k") if k else constant(0, INT64)
    return ops.Where(ops.LessEqual(limit, diagonals) if upper else ops.LessEqual(diagonals, limit), x, 0)


@converts("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    fits = {batch_axis, time_axis} == {0, 1} and x.rank >= 2 and lengths.shape == (x.shape[batch_axis],)
    ops.require(fits, f"its axes and the lengths {lengths.type} do not fit {x.type}")
    time, lengths = places_along(x.shape[time_axis], time_axis, 2), ops.unsqueeze(lengths, [time_axis])
    # A negative length must fail as an excessive one does, by an index that is out of range.
    lengths = ops.Where(ops.Less(lengths, 0), x.shape[time_axis] + 1, lengths)
    source = ops.Where(ops.Less(time, lengths), ops.Sub(lengths, ops.Add(time, 1)), time)
    batch = ops.broadcast_to(places_along(x.shape[batch_axis], batch_axis, 2), x.shape[:2])
    pair = (batch, source) if time_axis else (source, batch)
    return gather_nd(x, ops.concat([ops.unsqueeze(index, [2]) for index in pair], 2))
