"""Resampling. Formats differ only in which inputs an output reads, so importers work that out as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnc.ir import INT32, Array, Extent, Op, TensorType, Value, constant, is_positive, is_sized
from nnc.ops.checks import BYTES, replaced, require, require_at_least, require_axes, require_float
from nnc.ops.elementwise import Add, Cast, Floor, Sub, clip
from nnc.ops.movement import Broadcast, Gather
from nnc.ops.reduction import sum_type
from nnc.ops.shaping import broadcast_to, concat, squeeze, unsqueeze


@dataclass(frozen=True)
class Resize(Op):
    """Takes x and, for each of `axes`, indices and weights, both [extent, taps].

    Along each axis in turn, result[i] == sum(weights[i, t] * x[indices[i, t]] for t in range(taps)).
    The indices lie inside their axis. With int32 weights, x is of int32 or 8 bits, and the result is int32.
    """

    axes: tuple[int, ...]

    def infer(self, x: TensorType, *tables: TensorType) -> TensorType:
        require_axes(self.axes, x)
        require(len(tables) == 2 * len(self.axes), "each resized axis needs indices and weights")
        shape = x.shape
        for axis, indices, weights in zip(self.axes, tables[::2], tables[1::2], strict=True):
            if x.dtype not in (*BYTES, INT32) or weights.dtype != INT32:
                require_float(x, weights)
            require(indices.dtype == INT32 and indices.rank == 2 and indices.shape == weights.shape, "invalid tables")
            shape = replaced(shape, axis, indices.shape[0])
        return TensorType(shape, tables[1].dtype if tables else x.dtype)

    def evaluate(self, x: Array, *tables: Array) -> Array:
        for axis, indices, weights in zip(self.axes, tables[::2], tables[1::2], strict=True):
            spread = weights.reshape(weights.shape + (1,) * (x.ndim - axis - 1))
            sums = (np.take(x, indices, axis) * spread).sum(axis + 1, sum_type(weights.dtype, indices.shape[1]))
            x = sums.astype(weights.dtype, copy=False)
        return x

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 2 * result.size * sum(indices.shape[1] for indices in inputs[1::2])


def picks(weights: Value) -> bool:
    """Whether a table of weights takes one element as it is."""
    ones = weights.producer.inputs[0] if weights.producer and isinstance(weights.producer.op, Broadcast) else weights
    return weights.shape[1] == 1 and ones.data is not None and bool(np.all(ones.data == 1))


class Taps(NamedTuple):
    """One axis's tables. Indices beyond either end stand for the element at that end.

    Tables that are computed from `arange` are constants at fixed shapes, and are worked out by each run otherwise.
    """

    indices: Value | Array
    weights: Value | Array

    @staticmethod
    def nearest(indices: Value | Array) -> "Taps":
        column = unsqueeze(_as_value(indices), [1])
        return Taps(column, broadcast_to(constant(1.0), column.shape))

    @staticmethod
    def linear(coordinates: Value | Array) -> "Taps":
        column = unsqueeze(_as_value(coordinates), [1])
        below = Floor(column)
        fraction = Sub(column, below)
        return Taps(concat([below, Add(below, 1)], 1), concat([Sub(1, fraction), fraction], 1))


def resize(x: Value, taps_by_axis: Mapping[int, Taps]) -> Value:
    """Only floats can be blended; picking the nearest element works on any type."""
    axes: list[int] = []
    tables: list[Value] = []
    for axis, taps in sorted(taps_by_axis.items()):
        (wanted, weights), extent = map(_as_value, taps), x.shape[axis]
        needed = is_positive(wanted.size) if is_sized(extent) else 1
        require_at_least(extent, needed, f"cannot resize the empty axis {axis} of {x.type}")
        indices, weights = _without_idle_taps(clip(Cast(INT32)(wanted), 0, extent - 1), weights)
        if not picks(weights):
            tables += [indices, weights if weights.dtype == x.dtype else Cast(x.dtype)(weights)]
        elif _is_identity(indices, extent):
            continue
        elif x.dtype.kind != "f":
            x = Gather(axis)(x, squeeze(indices, [1]))
            continue
        else:
            tables += [indices, broadcast_to(constant(1, x.dtype), weights.shape)]
        axes.append(axis)
    return Resize(tuple(axes))(x, *tables) if axes else x


def _without_idle_taps(indices: Value, weights: Value) -> tuple[Value, Value]:
    """A blend may turn out to take just one element everywhere."""
    if indices.data is None or weights.data is None:
        return indices, weights
    if np.any(np.count_nonzero(weights.data, axis=1) != 1) or np.any(weights.data.sum(axis=1) != 1):
        return indices, weights
    return constant(indices.data[weights.data != 0][:, None]), constant(np.ones((len(indices.data), 1)))


def _is_identity(indices: Value, extent: Extent) -> bool:
    places = indices.data
    return places is not None and len(places) == extent and np.array_equal(places[:, 0], np.arange(len(places)))


def _as_value(table: Value | Array) -> Value:
    return table if isinstance(table, Value) else constant(table)
