"""Pooling over a sliding window. A format's ceil mode is extra padding at the end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from nnc.ir import Array, Extent, Op, Shape, TensorType
from nnc.ops.checks import require, require_float
from nnc.ops.reduction import lowest, sum_type
from nnc.ops.window import Pads, Window


@dataclass(frozen=True)
class Pool(Op):
    window: Window

    def infer(self, x: TensorType) -> TensorType:
        require(x.rank == self.window.rank + 2, f"a {self.window.rank}-D window does not fit {x}")
        return x.with_shape((x.shape[0], *self.window.positions(x.shape[1:-1]), x.shape[-1]))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return result.size * prod(self.window.kernel)


@dataclass(frozen=True)
class MaxPool(Pool):
    """Padding never wins."""

    def evaluate(self, x: Array) -> Array:
        return reduce(np.maximum, (pixels for _, pixels in self.window.slide(x, lowest(x.dtype))))


@dataclass(frozen=True)
class AveragePool(Pool):
    """Of the window's padding, only the `counted_pads` next to the input count, as zeros, towards the divisor."""

    counted_pads: Pads = ()

    def infer(self, x: TensorType) -> TensorType:
        require_float(x)
        require(len(self.counted_pads) in (0, self.window.rank), "counted padding must cover every spatial axis")
        return super().infer(x)

    def counts(self, extents: Shape) -> list[Array]:
        """For each axis, how many elements count at each window position. A divisor is a product of these."""
        window, counts = self.window, []
        for axis, positions in enumerate(window.positions(extents)):
            before, after = map(int, self.counted_pads[axis] if self.counted_pads else (0, 0))
            starts = np.arange(int(positions)) * window.strides[axis] - int(window.pads[axis][0])
            reached = starts[:, None] + np.arange(window.kernel[axis]) * window.dilations[axis]
            counts.append(((reached >= -before) & (reached < int(extents[axis]) + after)).sum(axis=1))
        return counts

    def divisors(self, x: Shape) -> Array:
        """For each window position, in a shape that broadcasts to the result."""
        counts = reduce(np.multiply.outer, self.counts(x[1:-1]), np.ones((), int))
        return np.asarray(np.maximum(counts, 1)[..., None])

    def evaluate(self, x: Array) -> Array:
        wide = x.astype(sum_type(x.dtype, prod(self.window.kernel)), copy=False)
        total = reduce(np.add, (pixels for _, pixels in self.window.slide(wide)))
        return np.asarray(total / self.divisors(x.shape).astype(total.dtype), x.dtype)
