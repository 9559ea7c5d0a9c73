"""Tables whose length may depend on the sizes."""

from dataclasses import dataclass

import numpy as np

from nnc.ir import INT64, Array, Dim, DType, Extent, Op, TensorType, Value, constant, limits


@dataclass(frozen=True)
class Iota(Op):
    """0 to length - 1."""

    length: Extent
    dtype: DType

    def infer(self) -> TensorType:
        return TensorType((self.length,), self.dtype)

    def evaluate(self) -> Array:
        return np.arange(int(self.length)).astype(self.dtype)


def arange(length: Extent, dtype: DType = INT64) -> Value:
    """The start of a table. What is computed from it folds to a constant if the length is fixed."""
    return Iota(length, np.dtype(dtype))() if isinstance(length, Dim) else constant(limits.arange(length, dtype))
