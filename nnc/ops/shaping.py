"""The convenient ways to build movement operators: negative axes work, and a move that changes nothing is left out."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import Literal

from nnc.ir import INT32, Extent, Operand, Value, as_extent, least, maximum, minimum
from nnc.ops.checks import normalize_axis, require, require_at_least, require_equal
from nnc.ops.elementwise import FloorMod, Min, Sub, clip
from nnc.ops.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from nnc.ops.sized import arange
from nnc.ops.span import Span

# As in numpy.pad.
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def reshape(x: Value, shape: Iterable[Extent]) -> Value:
    """One extent may be -1."""
    extents = list(map(as_extent, shape))
    known: Extent = -prod(extents)
    if extents.count(-1) == 1 and known != 0 and least(known) >= 0:
        require_equal(x.size % known, 0, f"cannot reshape {x.type} to {extents}")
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


def broadcast_to(x: Value, shape: Iterable[Extent]) -> Value:
    extents = tuple(map(as_extent, shape))
    return x if extents == x.shape else Broadcast(extents)(x)


def slice_axes(x: Value, slices: Mapping[int, slice | Span]) -> Value:
    """Python's slicing, by axis. Starts and stops may depend on the sizes."""
    whole = tuple(Span(0, extent) for extent in x.shape)
    spans = list(whole)
    for axis, kept in slices.items():
        require(kept.step != 0, "a slice cannot have the step 0")
        axis = normalize_axis(axis, x.rank)
        spans[axis] = kept if isinstance(kept, Span) else Span.of(kept, x.shape[axis])
    return x if tuple(spans) == whole else Slice(tuple(spans))(x)


def split(x: Value, axis: int, sizes: Sequence[Extent]) -> list[Value]:
    problem = f"cannot split axis {axis} of {x.type} into {list(sizes)}"
    require_equal(sum(sizes), x.shape[normalize_axis(axis, x.rank)], problem)
    for size in sizes:
        require_at_least(size, 0, problem)
    starts = accumulate(sizes[:-1], initial=as_extent(0))
    return [slice_axes(x, {axis: Span(start, size)}) for start, size in zip(starts, sizes, strict=False)]


def concat(parts: Sequence[Value], axis: int) -> Value:
    require(len(parts) > 0, "there is nothing to join")
    filled = [part for part in parts if part.size != 0] or parts
    return filled[0] if len(filled) == 1 else Concat(normalize_axis(axis, filled[0].rank))(*filled)


def tile(x: Value, repeats: Sequence[Extent]) -> Value:
    require(len(repeats) == x.rank, f"{len(repeats)} repeat counts do not fit {x.type}")
    pairs = list(zip(map(as_extent, repeats), x.shape, strict=True))
    spread = broadcast_to(unsqueeze(x, range(0, 2 * x.rank, 2)), (n for pair in pairs for n in pair))
    return reshape(spread, map(prod, pairs))


def pad(x: Value, pads: Sequence[Sequence[Extent]], mode: PadMode = "constant", fill: Operand = 0) -> Value:
    """Negative padding crops."""
    require(len(pads) == x.rank, f"padding for {len(pads)} axes does not fit {x.type}")
    ends = [(as_extent(before), as_extent(after)) for before, after in pads]
    crops = [Span(-minimum(a, 0), n + minimum(a, 0) + minimum(b, 0)) for n, (a, b) in zip(x.shape, ends, strict=True)]
    for kept in crops:
        require_at_least(kept.length, 0, f"the padding crops more than there is of {x.type}")
    x = slice_axes(x, dict(enumerate(crops)))
    added = tuple((maximum(before, 0), maximum(after, 0)) for before, after in ends)
    if mode == "constant":
        return Pad(added)(x, fill) if any(widths != (0, 0) for widths in added) else x
    for axis, (before, after) in enumerate(added):
        if (before, after) != (0, 0):
            require_at_least(x.shape[axis], 1, f"cannot repeat the empty axis {axis} of {x.type}")
            x = Gather(axis)(
                x, _repeated(Sub(arange(before + x.shape[axis] + after, INT32), before), x.shape[axis], mode)
            )
    return x


def _repeated(places: Value, extent: Extent, mode: PadMode) -> Value:
    """The element of an axis that each place, inside it or beyond its ends, repeats."""
    if mode == "edge":
        return clip(places, 0, extent - 1)
    if mode == "wrap":
        return FloorMod(places, extent)
    period = 2 * extent if mode == "symmetric" else maximum(2 * extent - 2, 1)
    phases = FloorMod(places, period)
    return Min(phases, Sub(period - (mode == "symmetric"), phases))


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
    for n, b in pairs:
        require_equal(n % b if b > 0 else 1, 0, f"blocks of {list(block)} do not divide {x.type}")
    woven = reshape(x, (batch, *(part for n, b in pairs for part in (n // b, b)), channels))
    last = woven.rank - 1
    blocks = transpose(woven, (0, *range(1, last, 2), *range(2, last, 2), last))
    return reshape(blocks, (batch, *(n // b for n, b in pairs), prod(block) * channels))
