"""Caches of keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnc.errors import Error
from nnc.ir import INT32, Array, Extent, Op, TensorType, Value, fixed
from nnc.ops.checks import common_dtype, replaced, require, require_axes


@dataclass(frozen=True)
class Append(Op):
    """Along `axis`: the first `kept` of `past`, then `new`, then zeros up to `extent`.

    `kept` has a count for each index of the first axis, since the sequences in a batch may differ in length. Without
    it, all of the past is kept. With `room` the result is that long, and nothing may read it beyond `extent`.
    """

    axis: int
    extent: Extent
    room: int | None = None

    problem = "a sequence's length does not fit its cache"

    def infer(self, past: TensorType, new: TensorType, kept: TensorType | None = None) -> TensorType:
        common_dtype(past, new)
        require_axes([self.axis], past)
        fits = past.rank == new.rank and replaced(past.shape, self.axis) == replaced(new.shape, self.axis)
        require(fits, f"cannot append {new} to {past} along axis {self.axis}")
        if kept:
            require(self.axis > 0 and kept == TensorType(past.shape[:1], INT32), f"{kept} are no lengths of {past}")
        return past.with_shape(replaced(past.shape, self.axis, self.room or self.extent))

    def evaluate(self, past: Array, new: Array, kept: Array | None = None) -> Array:
        old, added = past.shape[self.axis], new.shape[self.axis]
        if kept is not None and ((kept < 0) | (kept > min(old, self.extent - added))).any():
            raise Error(self.problem)
        result = np.zeros([fixed(n) for n in replaced(past.shape, self.axis, self.room or self.extent)], past.dtype)
        to, first, second = (np.moveaxis(x, self.axis, 0) for x in (result, past, new))
        if kept is None:
            to[:old], to[old : old + added] = first, second
            return result
        for k, count in enumerate(kept):
            to[:count, k], to[count : count + added, k] = first[:count, k], second[:, k]
        return result

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return len(inputs) == 3
