"""Expanding sparse weights.

A sparse tensor is a tree with a level for each axis, in `traversalOrder`, and the values as its leaves. A level is
dense, or lists each node's children in compressed rows. Axis rank + k lies within a block of axis `blockMap[k]`.
"""

from typing import Any

import numpy as np

from nnc.importers.tflite.file import items
from nnc.importers.tflite.schema import circle
from nnc.ir import Array, Shape, limits
from nnc.ops import require

_INVALID = "the description of its sparse weights is inconsistent"


def densify(values: Array, shape: Shape, sparsity: Any) -> Array:
    order, blocked_axes, levels = map(items, (sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata))
    rank = len(shape)
    limits.reserve(*shape, dtype=values.dtype)
    require(sorted(order) == list(range(len(levels))) and len(levels) == rank + len(blocked_axes), _INVALID)

    # Each axis of the tree, as its extent and the distance of one step in the dense tensor.
    extents, strides = list(shape), [int(np.prod(shape[axis + 1 :])) for axis in range(rank)]
    for k, axis in enumerate(blocked_axes):
        block = levels[order.index(rank + k)].denseSize
        require(0 <= axis < rank and block > 0 and extents[axis] % block == 0, _INVALID)
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        counts, indices = _children(level, len(positions), extents[axis])
        positions = np.repeat(positions, counts) + indices * strides[axis]
    require(len(positions) == len(values), _INVALID)
    dense = np.zeros(shape, values.dtype)
    dense.flat[positions] = values
    return dense


def _children(level: Any, nodes: int, extent: int) -> tuple[Array, Array]:
    """How many children each node has, and all their indices."""
    if level.format == circle.DimensionType.DimensionType.DENSE:
        require(level.denseSize == extent, _INVALID)
        limits.require_room(4 * 8 * nodes * extent)
        return np.full(nodes, extent), np.tile(np.arange(extent), nodes)
    require(level.arraySegments is not None and level.arrayIndices is not None, _INVALID)
    starts, indices = (np.array(items(v.values), np.int64) for v in (level.arraySegments, level.arrayIndices))
    counts = np.diff(starts)
    require(len(starts) == nodes + 1 and starts[0] == 0 and starts[-1] == len(indices), _INVALID)
    require(bool(np.all(counts >= 0) and np.all((indices >= 0) & (indices < extent))), _INVALID)
    return counts, indices
