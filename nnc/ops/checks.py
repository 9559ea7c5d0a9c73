"""What the shape rules have in common."""

from collections.abc import Sequence

import numpy as np

from nnc.errors import InvalidModel
from nnc.ir import DType, Shape, TensorType

# The types of quantized tensors that have integer kernels.
BYTES: tuple[DType, ...] = (np.dtype(np.int8), np.dtype(np.uint8))


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise InvalidModel(problem)


def common_dtype(*types: TensorType) -> DType:
    require(len({t.dtype for t in types}) == 1, f"the operands differ in type: {', '.join(map(str, types))}")
    return types[0].dtype


def require_float(*types: TensorType) -> None:
    require(common_dtype(*types).kind == "f", f"expected a floating-point tensor, not {types[0]}")


def require_axes(axes: Sequence[int], x: TensorType) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < x.rank for axis in axes)
    require(valid, f"the axes {list(axes)} do not fit {x}")


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return tuple(np.broadcast_shapes(*shapes))
    except ValueError:
        raise InvalidModel(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None


def normalize_axis(axis: int, rank: int) -> int:
    """Operators take axes from 0 up; formats also count them from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def replaced(shape: Sequence[int], axis: int, *extents: int) -> Shape:
    """`shape` with `extents` in place of one axis."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])
