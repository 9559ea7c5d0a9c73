"""Tensor types: a shape, an element type and, for quantized tensors, their real meaning."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from nnc.errors import InvalidModel, Unsupported
from nnc.ir.dims import Dim, Extent, least, most, operand_text

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[Extent, ...]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)

ELEMENT_TYPES = frozenset(
    np.dtype(name)
    for name in ("bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
)

# Shape rules describe their operands even when nothing is wrong, and numpy is slow to name a type.
_TYPE_NAMES = {dtype: dtype.name for dtype in ELEMENT_TYPES}

# Kernels index with 32-bit integers.
MAX_ELEMENTS = 2**31 - 1
MAX_RANK = 32  # As far as numpy broadcasts.

_limits_sizes = ContextVar("limits_sizes", default=True)


@contextmanager
def without_size_limit() -> Iterator[None]:
    """For graphs that are reasoned about and never run: a tensor need fit `MAX_ELEMENTS` only at its least sizes."""
    token = _limits_sizes.set(False)
    try:
        yield
    finally:
        _limits_sizes.reset(token)


@dataclass(frozen=True)
class Quantization:
    """real == (stored - zero_point) * scale, with one pair for the tensor or one for each index along `axis`."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None = None


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: DType
    # Only a graph's inputs and outputs have one, for the caller. Inside, operators take scales as operands.
    quantization: Quantization | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(n if isinstance(n, Dim) else int(n) for n in self.shape))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))
        if self.dtype not in ELEMENT_TYPES:
            raise Unsupported(f"tensors of {self.dtype} are not supported")
        if any(least(extent) < 0 for extent in self.shape):
            raise InvalidModel(f"the shape {list(self.shape)} has a negative extent")
        if self.rank > MAX_RANK:
            raise Unsupported(f"a tensor has {self.rank} axes, and nnc computes with at most {MAX_RANK}")
        # Also an empty tensor has strides.
        if prod(filter(None, map(most if _limits_sizes.get() else least, self.shape))) > MAX_ELEMENTS:
            hint = (
                "that is at the largest sizes: lower their bounds"
                if any(isinstance(n, Dim) for n in self.shape)
                else None
            )
            raise Unsupported(f"{self} has more than {MAX_ELEMENTS} elements", hint)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """At the largest sizes: the room that it takes."""
        return most(self.size) * self.dtype.itemsize

    @property
    def largest_shape(self) -> tuple[int, ...]:
        return tuple(map(most, self.shape))

    def with_shape(self, shape: Iterable[Extent]) -> "TensorType":
        return TensorType(tuple(shape), self.dtype)

    def __str__(self) -> str:
        return f"{_TYPE_NAMES[self.dtype]}[{'x'.join(map(operand_text, self.shape))}]"
