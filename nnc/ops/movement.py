"""Operators that move elements. Only a scatter may also combine those that meet."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from nnc.errors import Error
from nnc.ir import INT32, Array, DType, Op, Shape, TensorType, Value, is_sized, least
from nnc.ops.checks import broadcast_shape, common_dtype, replaced, require, require_axes, require_equal
from nnc.ops.elementwise import Function
from nnc.ops.reduction import sum_type
from nnc.ops.span import Span
from nnc.ops.window import Pads


@dataclass(frozen=True)
class _Move(Op):
    def evaluate_symbolic(self, *inputs: Array, dtype: DType) -> Array | None:
        return np.asarray(self.evaluate(*inputs), object)


@dataclass(frozen=True)
class Reshape(_Move):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        require_equal(prod(self.shape), x.size, f"cannot reshape {x} to {list(self.shape)}")
        return x.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.shape)


@dataclass(frozen=True)
class Transpose(_Move):
    """Axis k of the result is axis `permutation[k]` of the input."""

    permutation: tuple[int, ...]

    @property
    def inverse(self) -> "Transpose":
        return Transpose(tuple(self.permutation.index(axis) for axis in range(len(self.permutation))))

    def infer(self, x: TensorType) -> TensorType:
        require(sorted(self.permutation) == list(range(x.rank)), f"{list(self.permutation)} does not permute {x}")
        return x.with_shape(x.shape[axis] for axis in self.permutation)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.permutation)


@dataclass(frozen=True)
class Broadcast(_Move):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        require(broadcast_shape(x.shape, self.shape) == self.shape, f"cannot broadcast {x} to {list(self.shape)}")
        return x.with_shape(self.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, tuple(map(int, self.shape)))


@dataclass(frozen=True)
class Slice(_Move):
    """Keeps the indices `spans[k]` of axis k. They are plain indices: nothing wraps and nothing is clamped."""

    spans: tuple[Span, ...]

    def infer(self, x: TensorType) -> TensorType:
        require(len(self.spans) == x.rank, f"{len(self.spans)} spans cannot slice {x}")
        for span, extent in zip(self.spans, x.shape, strict=True):
            require(span.is_within(extent), f"{span} leaves {x}")
        return x.with_shape(span.length for span in self.spans)

    def evaluate(self, x: Array) -> Array:
        return x[tuple(span.slice for span in self.spans)]


@dataclass(frozen=True)
class Concat(_Move):
    axis: int

    def infer(self, *parts: TensorType) -> TensorType:
        common_dtype(*parts)
        for part in parts:
            require_axes([self.axis], part)
        first, *others = dict.fromkeys(replaced(part.shape, self.axis) for part in parts)
        if others:
            problem = f"cannot join {', '.join(map(str, parts))} along axis {self.axis}"
            require(len(first) == len(others[0]), problem)
            for a, b in zip(first, others[0], strict=True):
                require_equal(a, b, problem)
        return parts[0].with_shape(replaced(parts[0].shape, self.axis, sum(part.shape[self.axis] for part in parts)))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@dataclass(frozen=True)
class Pad(Op):
    """Surrounds x with a scalar. `pad` also builds the modes that repeat x's own elements."""

    pads: Pads

    def infer(self, x: TensorType, fill: TensorType) -> TensorType:
        common_dtype(x, fill)
        require(fill.rank == 0, f"the padding value {fill} is not a scalar")
        fits = len(self.pads) == x.rank and all(least(n) >= 0 for pad in self.pads for n in pad)
        require(fits, f"{self.pads} cannot pad {x}")
        return x.with_shape(extent + sum(pad) for extent, pad in zip(x.shape, self.pads, strict=True))

    def evaluate(self, x: Array, fill: Array) -> Array:
        return np.pad(x, np.array(self.pads, int), constant_values=fill) if x.ndim else x


@dataclass(frozen=True)
class Gather(Op):
    """numpy's `take`. A negative index counts from the end, and one out of range is an error."""

    axis: int

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        require_axes([self.axis], x)
        require(indices.dtype.kind in "iu", f"the indices {indices} are not integers")
        return x.with_shape(replaced(x.shape, self.axis, *indices.shape))

    def evaluate(self, x: Array, indices: Array) -> Array:
        extent = x.shape[self.axis]
        if (outside := _outside(indices, extent)).size:
            raise Error(f"the index {outside[0]} is out of range for an axis of {extent}")
        return np.take(x, indices.astype(np.intp), self.axis)

    def evaluate_symbolic(self, *inputs: Array, dtype: DType) -> Array | None:
        x, indices = inputs
        if is_sized(*indices.flat) or _outside(indices, len(x.swapaxes(0, self.axis))).size:
            return None
        return np.asarray(self.evaluate(x, indices), object)

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return not self.is_in_range(*inputs)

    def is_in_range(self, x: Value, indices: Value) -> bool:
        """Whether the indices are constant, and need no check at run time."""
        return indices.data is not None and not _outside(indices.data, least(x.shape[self.axis])).size


def _outside(indices: Array, extent: int) -> Array:
    return np.asarray(indices[(indices < -extent) | (indices >= extent)])


@dataclass(frozen=True)
class Scatter(Op):
    """x, in which `updates[k]` replaces the row `places[k]`, or is combined with it, for each k in turn.

    An update whose place is no row of x is left out.
    """

    combine: Function | None = None

    def infer(self, x: TensorType, places: TensorType, updates: TensorType) -> TensorType:
        common_dtype(x, updates)
        require(places.dtype == INT32, f"the places {places} are not int32")
        fits = x.rank > 0 and updates.shape == (*places.shape, *x.shape[1:])
        require(fits, f"the updates {updates} do not fit the indices")
        if self.combine:
            self.combine.infer(x, x)
        return x

    def evaluate(self, x: Array, places: Array, updates: Array) -> Array:
        result = x.astype(sum_type(x.dtype, places.size) if self.combine else x.dtype)
        inside = (places >= 0) & (places < len(x))
        if self.combine:
            assert isinstance(self.combine.meaning, np.ufunc)
            self.combine.meaning.at(result, places[inside], updates[inside].astype(result.dtype))
        else:
            result[places[inside]] = updates[inside]
        return result.astype(x.dtype, copy=False)

    def evaluate_symbolic(self, *inputs: Array, dtype: DType) -> Array | None:
        x, places, updates = inputs
        if is_sized(*places.flat):
            return None
        result = x.copy()
        for place, update in zip(places.flat, updates.reshape(places.size, 1, *x.shape[1:]), strict=True):
            if 0 <= place < len(x):
                row = result[place : place + 1]
                new = self.combine.evaluate_symbolic(row, update, dtype=dtype) if self.combine else update
                if new is None:
                    return None
                row[...] = new
        return result
