"""Resampling. Formats differ only in which inputs an output reads, so importers work that out as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnc.ir import INT32, Array, Extent, Op, Operand, TensorType, Value
from nnc.ops.checks import BYTES, replaced, require, require_axes, require_float
from nnc.ops.movement import Gather
from nnc.ops.reduction import sum_type


@dataclass(frozen=True)
class Resize(Op):
    """Takes x and, for each of `axes`, constant indices and weights, both [extent, taps].

    Along each axis in turn, result[i] == sum(weights[i, t] * x[indices[i, t]] for t in range(taps)).
    With int32 weights, x is of int32 or 8 bits, and the result is int32.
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


class Taps(NamedTuple):
    """One axis's tables. Indices beyond either end stand for the element at that end."""

    indices: Array
    weights: Array

    @staticmethod
    def nearest(indices: Array) -> "Taps":
        return Taps(indices[:, None], np.ones((len(indices), 1)))

    @staticmethod
    def linear(coordinates: Array) -> "Taps":
        below = np.floor(coordinates)
        fraction = coordinates - below
        return Taps(np.stack([below, below + 1], axis=1), np.stack([1 - fraction, fraction], axis=1))


def resize(x: Value, taps_by_axis: Mapping[int, Taps]) -> Value:
    """Only floats can be blended; picking the nearest element works on any type."""
    axes: list[int] = []
    tables: list[Operand] = []
    for axis, (wanted, weights) in sorted(taps_by_axis.items()):
        require(x.shape[axis] > 0, f"cannot resize the empty axis {axis} of {x.type}")
        indices = np.clip(wanted, 0, x.shape[axis] - 1).astype(INT32)
        picks = bool(np.all(np.count_nonzero(weights, axis=1) == 1) and np.all(weights.sum(axis=1) == 1))
        if picks:
            indices, weights = indices[weights != 0][:, None], np.ones((len(indices), 1))
        if picks and np.array_equal(indices[:, 0], np.arange(x.shape[axis])):
            continue
        if picks and x.dtype.kind != "f":
            x = Gather(axis)(x, indices[:, 0])
        else:
            axes.append(axis)
            tables += [indices, weights.astype(x.dtype)]
    return Resize(tuple(axes))(x, *tables) if axes else x
