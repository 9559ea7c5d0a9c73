"""Small tables that the kernels of both devices take as their parameters."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.backends.layer import Layer
from nnc.ir import Array, Shape


def matrix_numbers(layer: Layer) -> Array:
    """For each matrix of a product, which matrices of its two factors it takes."""
    leading = layer.output.shape[:-2]
    numbers = [np.broadcast_to(np.arange(prod(x.shape[:-2])).reshape(x.shape[:-2]), leading) for x in layer.inputs]
    return np.stack(numbers, axis=-1).astype(np.int32)


def average_shares(op: ops.AveragePool, x: Shape) -> Array:
    """1 / count for each output row, and then for each output column."""
    counts = [np.ones(1)] * (2 - op.window.rank) + op.counts(x[1:-1])
    return np.asarray(1 / np.maximum(np.concatenate(counts), 1), np.float32)


def resize_taps(tables: Sequence[Array | None]) -> tuple[Array, Array]:
    """For the rows and for the columns, from a `Resize`'s tables. With one axis, there is one row that stays."""
    taps = list(map(_taps, tables[::2], tables[1::2]))
    one_row = np.array([[(0, 1)]], taps[0].dtype)
    return taps[0] if len(taps) == 2 else one_row, taps[-1]


def _taps(indices: Array | None, weights: Array | None) -> Array:
    assert indices is not None and weights is not None
    weight_type = np.float32 if weights.dtype.kind == "f" else np.int32
    taps = np.empty(indices.shape, [("index", np.int32), ("weight", weight_type)])
    taps["index"], taps["weight"] = indices, weights
    return taps
