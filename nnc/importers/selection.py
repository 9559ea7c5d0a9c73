"""Results whose length the data decides: what a mask keeps, and the distinct elements."""

from math import prod
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.importers.counts import count
from nnc.importers.operands import cast
from nnc.ir import BOOL, INT32, Shape, TensorType, Value, constant, empty, fixed, limits, minimum


def first_rows(x: Value, number: Value) -> Value:
    """The filled part of a result that has room for its worst case."""
    return ops.slice_axes(x, {0: ops.Span(0, count(number, at_most=x.shape[0]))})


def true_places(mask: Value) -> Value:
    """The flat positions of the elements that are not zero, as int32."""
    places, _, number = ops.Compact().apply(cast(ops.reshape(mask, [mask.size]), BOOL))
    return first_rows(places, number)


def coordinates(places: Value, shape: Shape, axis: int) -> Value:
    """Flat positions as indices into `shape`, which lie along `axis` of the result."""
    if not shape:
        return empty(TensorType((*places.shape, 0) if axis else (0, *places.shape), INT32))
    columns = []
    for k, extent in enumerate(shape):
        stride = prod(shape[k + 1 :])
        index = places if stride == 1 else ops.Div(places, ops.Max(constant(stride, INT32), 1))
        columns.append(ops.FloorMod(index, ops.Max(constant(extent, INT32), 1)) if k else index)
    return ops.concat([ops.unsqueeze(column, [axis]) for column in columns], axis)


class Distinct(NamedTuple):
    """All are int32."""

    firsts: Value  # Where each distinct row occurs first.
    inverse: Value  # For each row, which of those it is.
    counts: Value  # How often each occurs.


def distinct(x: Value, axis: int, is_sorted: bool) -> Distinct:
    """Of the slices along `axis`: in ascending order, or else in that of their first occurrence."""
    n, others = x.shape[axis], [k for k in range(x.rank) if k != axis]
    width = fixed(prod(x.shape[k] for k in others))
    limits.require_steps(width)
    rows = ops.reshape(
        ops.transpose(cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x, (axis, *others)), (n, width)
    )
    order = ops.arange(n, INT32)
    for column in reversed(ops.split(rows, 1, [1] * width)):  # A stable sort by each, the most significant last.
        order = _take(order, _ascending(_take(ops.reshape(column, [n]), order)))
    ranked, places = _take(rows, order), ops.arange(n, INT32)
    differs = ops.Not(ops.Equal(ranked, _take(ranked, ops.Max(ops.Sub(places, 1), 0))))
    is_new = ops.Or(ops.reshape(ops.Reduce("max", (1,))(differs), [n]), ops.Equal(places, 0))
    room, totals, number = ops.Compact().apply(is_new)
    starts = first_rows(room, number)
    (kinds,) = starts.shape
    later = ops.slice_axes(starts, {0: ops.Span(minimum(kinds, 1), kinds - minimum(kinds, 1))})
    ends = ops.concat([later, ops.broadcast_to(constant(n, INT32), [minimum(kinds, 1)])], 0)
    firsts, counts, groups = _take(order, starts), ops.Sub(ends, starts), ops.Sub(totals, 1)
    if not is_sorted:
        by_first = _ascending(firsts)
        firsts, counts = _take(firsts, by_first), _take(counts, by_first)
        groups = _take(_placed(ops.arange(kinds, INT32), by_first), groups)
    return Distinct(firsts, _placed(groups, order), counts)


def _take(x: Value, indices: Value) -> Value:
    return ops.Gather(0)(x, indices)


def _ascending(x: Value) -> Value:
    return ops.TopK(0, x.shape[0], largest=False).apply(x)[1]


def _placed(x: Value, permutation: Value) -> Value:
    """result[permutation] == x"""
    return ops.Scatter()(x, permutation, x)
