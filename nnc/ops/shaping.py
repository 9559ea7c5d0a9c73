"""The convenient ways to build movement operators: negative axes work, and a move that changes nothing is left out."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Literal

import numpy as np

from nnc.ir import Operand, Value, limits
from nnc.ops.checks import normalize_axis, require
from nnc.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose

# As in numpy.pad.
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def reshape(x: Value, shape: Iterable[int]) -> Value:
    """One extent may be -1."""
    extents = [int(extent) for extent in shape]
    if extents.count(-1) == 1 and (known := -prod(extents)) > 0 and x.size % known == 0:
        extents[extents.index(-1)] = x.size // known
    return x if tuple(extents) == x.shape else Reshape(tuple(extents))(x)


def squeeze(x: Value, axes: Iterable[int]) -> Value:
    dropped = {normalize_axis(axis, x.rank) for axis in axes}
    require(all(x.shape[axis] == 1 for axis in dropped), f"cannot squeeze the axes {sorted(dropped)} of {x.type}")
    return reshape(x, (extent for axis, extent in enumerate(x.shape) if axis not in dropped))


def unsqueeze(x: Value, axes: Sequence[int]) -> Value:
    """`axes` are positions in the result."""
    rank = x.rank + len(axes)
    added, extents = {normalize_axis(axis, rank) for axis in axes}, iter(x.shape)
    require(len(added) == len(axes), f"the axes {list(axes)} repeat")
    return reshape(x, [1 if axis in added else next(extents) for axis in range(rank)])


def transpose(x: Value, permutation: Iterable[int]) -> Value:
    axes = tuple(normalize_axis(axis, x.rank) for axis in permutation)
    return x if axes == tuple(range(x.rank)) else Transpose(axes)(x)


def channels_last(x: Value) -> Value:
    """[batch, channels, *spatial] to the layout of the spatial operators."""
    return transpose(x, (0, *range(2, x.rank), 1))


def channels_first(x: Value) -> Value:
    return transpose(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    extents = tuple(map(int, shape))
    return x if extents == x.shape else Broadcast(extents)(x)


def slice_axes(x: Value, slices: Mapping[int, slice]) -> Value:
    """Python's slicing, by axis."""
    ranges = [range(extent) for extent in x.shape]
    for axis, kept in slices.items():
        require(kept.step != 0, "a slice cannot have the step 0")
        ranges[normalize_axis(axis, x.rank)] = range(x.shape[normalize_axis(axis, x.rank)])[kept]
    whole = all(indices == range(extent) for indices, extent in zip(ranges, x.shape, strict=True))
    return x if whole else Slice(tuple(r if len(r) != 1 else range(r[0], r[0] + 1) for r in ranges))(x)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    fits = sum(sizes) == x.shape[normalize_axis(axis, x.rank)] and min(sizes, default=0) >= 0
    require(fits, f"cannot split axis {axis} of {x.type} into {list(sizes)}")
    return [slice_axes(x, {axis: slice(int(start), int(end))}) for start, end in pairwise(np.cumsum([0, *sizes]))]


def concat(parts: Sequence[Value], axis: int) -> Value:
    require(len(parts) > 0, "there is nothing to join")
    filled = [part for part in parts if part.size] or parts
    return filled[0] if len(filled) == 1 else Concat(normalize_axis(axis, filled[0].rank))(*filled)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    require(len(repeats) == x.rank, f"{len(repeats)} repeat counts do not fit {x.type}")
    pairs = list(zip(map(int, repeats), x.shape, strict=True))
    spread = broadcast_to(unsqueeze(x, range(0, 2 * x.rank, 2)), (n for pair in pairs for n in pair))
    return reshape(spread, map(prod, pairs))


def pad(x: Value, pads: Sequence[Sequence[int]], mode: PadMode = "constant", fill: Operand = 0) -> Value:
    """Negative padding crops."""
    require(len(pads) == x.rank, f"padding for {len(pads)} axes does not fit {x.type}")
    left = (extent + min(before, 0) + min(after, 0) for extent, (before, after) in zip(x.shape, pads, strict=True))
    require(min(left, default=0) >= 0, f"the padding crops more than there is of {x.type}")
    crops = (slice(max(-int(before), 0), min(int(after), 0) or None) for before, after in pads)
    x = slice_axes(x, dict(enumerate(crops)))
    added = tuple((max(int(before), 0), max(int(after), 0)) for before, after in pads)
    if mode == "constant":
        return Pad(added)(x, fill) if any(map(any, added)) else x
    for axis, widths in enumerate(added):
        if any(widths):
            require(x.shape[axis] > 0, f"cannot repeat the empty axis {axis} of {x.type}")
            limits.require_table(x.shape[axis] + sum(widths))
            x = Gather(axis)(x, np.pad(np.arange(x.shape[axis], dtype=np.int32), widths, mode))
    return x


def depth_to_space(x: Value, block: Sequence[int]) -> Value:
    """Channels-last; the channels are ordered [*block, channel]."""
    batch, *extents, channels = x.shape
    rank = len(extents)
    require(
        prod(block) > 0 and channels % prod(block) == 0, f"blocks of {list(block)} do not divide {channels} channels"
    )
    blocks = reshape(x, (batch, *extents, *block, channels // prod(block)))
    woven = transpose(blocks, (0, *(axis for k in range(1, rank + 1) for axis in (k, rank + k)), 2 * rank + 1))
    return reshape(woven, (batch, *(n * b for n, b in zip(extents, block, strict=True)), blocks.shape[-1]))


def space_to_depth(x: Value, block: Sequence[int]) -> Value:
    """The inverse of `depth_to_space`."""
    batch, *extents, channels = x.shape
    pairs = list(zip(extents, block, strict=True))
    require(all(b > 0 and n % b == 0 for n, b in pairs), f"blocks of {list(block)} do not divide {x.type}")
    woven = reshape(x, (batch, *(part for n, b in pairs for part in (n // b, b)), channels))
    last = woven.rank - 1
    blocks = transpose(woven, (0, *range(1, last, 2), *range(2, last, 2), last))
    return reshape(blocks, (batch, *(n // b for n, b in pairs), prod(block) * channels))
