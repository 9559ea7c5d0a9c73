"""What the shape rules have in common."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np

from nnc.errors import InvalidModel, Unsupported
from nnc.ir import Array, Dim, DType, Extent, Shape, Size, TensorType, least
from nnc.ir.dims import example

# The types of quantized tensors that have integer kernels.
BYTES: tuple[DType, ...] = (np.dtype(np.int8), np.dtype(np.uint8))


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise InvalidModel(problem)


class UnmetRule(Unsupported):
    """A difference of extents that must be 0, or else at least 0, and is not at some sizes."""

    difference: Dim
    is_equality: bool

    def holds(self, differences: Array) -> Array:
        return np.asarray(differences == 0 if self.is_equality else differences >= 0)

    def holds_with(self, sizes: Mapping[Size, Extent]) -> bool:
        difference: Extent = self.difference.evaluate(sizes)
        return difference == 0 if self.is_equality else least(difference) >= 0


def require_equal(a: Extent, b: Extent, problem: str) -> None:
    """At all sizes. The error names some at which they differ."""
    if a != b:
        raise _size_error(a - b, problem, is_equality=True)


def require_at_least(extent: Extent, bound: Extent, problem: str) -> None:
    if least(extent - bound) < 0:
        raise _size_error(extent - bound, problem, is_equality=False)


def _size_error(difference: Extent, problem: str, is_equality: bool) -> InvalidModel | Unsupported:
    if not isinstance(difference, Dim):
        return InvalidModel(problem)
    sizes = example(difference, lambda n: n != 0 if is_equality else n < 0)
    when = (
        " when " + " and ".join(f"{size.name} is {n}" for size, n in sizes.items()) if sizes else ", as far as is known"
    )
    hint = "give --size bounds and a step that leave this out (NAME=LEAST..MOST:STEP), or tie two sizes (NAME=OTHER)"
    if not sizes:  # The rule may well hold, so it is no reason to narrow a size.
        return Unsupported(problem + when, hint)
    error = UnmetRule(problem + when, hint)
    error.difference, error.is_equality = difference, is_equality
    return error


def common_dtype(*types: TensorType) -> DType:
    require(len({t.dtype for t in types}) == 1, f"the operands differ in type: {', '.join(map(str, types))}")
    return types[0].dtype


def require_float(*types: TensorType) -> None:
    require(common_dtype(*types).kind == "f", f"expected a floating-point tensor, not {types[0]}")


def require_axes(axes: Sequence[int], x: TensorType) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < x.rank for axis in axes)
    require(valid, f"the axes {list(axes)} do not fit {x}")


def broadcast_shape(*shapes: Shape) -> Shape:
    """An extent that depends on the sizes is never stretched, even where it can be 1."""
    result = []
    for extents in zip_longest(*map(reversed, shapes), fillvalue=1):
        first, *others = dict.fromkeys(n for n in extents if n != 1) or [1]
        if others or least(first) < 0:
            problem = f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast"
            require_at_least(first, 0, problem)
            if isinstance(first - others[0], int) and any(isinstance(n, Dim) and least(n) <= 1 for n in extents):
                raise Unsupported(f"{problem}: an extent with bounds is never stretched", "fix the size with --size")
            require_equal(first, others[0], problem)
        result.append(first)
    return tuple(reversed(result))


def normalize_axis(axis: int, rank: int) -> int:
    """Operators take axes from 0 up; formats also count them from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def replaced(shape: Sequence[Extent], axis: int, *extents: Extent) -> Shape:
    """`shape` with `extents` in place of one axis."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])
