"""When a sum is so long that adding its terms in turn, in float32, would lose accuracy."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nnc.ir import Array, DType, Value
from nnc.ops.elementwise import Add

# cpp_runtime/kernels/sum_limits.h has the same limits.
_MOST_PLAIN_TERMS, _MOST_PLAIN_DEPTH = 512, 4608
_SLAB = 4096  # Of the depth, which is widened so much at a time.


def is_long_sum(terms: int) -> bool:
    return terms > _MOST_PLAIN_TERMS


def is_deep_layer(depth: int) -> bool:
    """Whether the kernel of a layer with weights sums in blocks."""
    return depth > _MOST_PLAIN_DEPTH


def add_up(terms: Sequence[Value]) -> Value:
    """In turn, so that each sum can be an epilogue, but by halves where that would lose accuracy."""
    half = len(terms) // 2
    return Add(add_up(terms[:half]), add_up(terms[half:])) if is_long_sum(len(terms)) else reduce(Add, terms)


def sum_type(dtype: DType, terms: int) -> DType:
    """What the interpreter sums in."""
    return np.dtype(np.float64) if dtype.kind == "f" and is_long_sum(terms) else dtype


def matrix_product(a: Array, b: Array) -> Array:
    depth, dtype = a.shape[-1], np.result_type(a, b)
    if (wide := sum_type(dtype, depth)) == dtype:
        return np.asarray(a @ b)
    slabs = (slice(first, first + _SLAB) for first in range(0, depth, _SLAB))
    return np.asarray(sum(a[..., slab].astype(wide) @ b[..., slab, :].astype(wide) for slab in slabs), dtype)
