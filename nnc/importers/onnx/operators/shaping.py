"""Operators that rearrange elements in a way that is known at compile time."""

from collections.abc import Sequence
from math import prod

from nnc import ops
from nnc.importers.offsets import Offset, counted_extents, offsets, sliced
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import (
    Ints,
    before_and_after,
    choose,
    converts,
    distinct_axes,
    listed_extents,
    listed_ints,
    scalar,
)
from nnc.importers.operands import known_ints
from nnc.ir import (
    INT64,
    Dim,
    Extent,
    Undecided,
    Value,
    constant,
    divide_up,
    is_positive,
    least,
    maximum,
    minimum,
    most,
    sizes_in,
)
from nnc.ops.checks import broadcast_shape

_PAD_MODES: dict[str, ops.PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap"}
# Exporters write these for a slice without an end, and ONNX Runtime reads them so in either direction.
_NO_END = (2**31 - 1, 2**63 - 1)
_CHANNEL_COMES_FIRST = {"DCR": False, "CRD": True}


@converts("Reshape")
def reshape(x: Value, operand: Value | None = None, *, shape: Ints | None = None, allowzero: int = 0) -> Value:
    extents = _counted_shape(x, operand) or listed_extents(operand, shape, "shape") or []
    ops.require(
        bool(allowzero) or 0 not in extents[x.rank :], f"the shape {extents} copies an axis that {x.type} lacks"
    )
    if allowzero:
        return ops.reshape(x, extents)
    meant = [x.shape[k] if n == 0 else n for k, n in enumerate(extents)]
    result = ops.reshape(x, meant)
    _require_no_copied_extent(x, meant)
    return result


def _counted_shape(x: Value, operand: Value | None) -> list[Extent] | None:
    """Where the data decides both x's length and one extent of the shape, the first says what the second must be."""
    if operand is None or not any(size.is_count for size in sizes_in(x.shape)):
        return None
    stated = [n.amount if n.is_known else -1 for n in offsets(operand, "shape")]
    return stated if stated.count(-1) <= 1 else None


def _require_no_copied_extent(x: Value, stated: Sequence[Extent]) -> None:
    """A computed extent that happens to be 0 also stands for x's own.

    Mostly that is 0 too, or x does not fit it, so that the file has no other meaning than the one its author meant.
    """
    if not any(isinstance(n, Dim) and least(n) == 0 for n in stated):
        return
    own = [*x.shape, *[0] * len(stated)]
    literal = [n if n == own[k] else n + own[k] * (1 - is_positive(abs(n))) for k, n in enumerate(stated)]
    product = prod(n for n in literal if n != -1)
    fits = is_positive(product) if -1 in literal else 1 - is_positive(product)
    differs = is_positive(sum(abs(a - b) for a, b in zip(literal, stated, strict=True)))
    ops.require_equal(fits * differs, 0, f"a 0 in the shape {list(stated)} copies another extent of {x.type}")


@converts("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    ops.require(-x.rank <= axis <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    return ops.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@converts("Squeeze")
def squeeze(x: Value, operand: Value | None = None, *, axes: Ints | None = None) -> Value:
    listed = listed_ints(operand, axes, "axes")
    for extent in (x.shape[ops.normalize_axis(axis, x.rank)] for axis in listed) if listed else x.shape:
        if isinstance(extent, Dim) and least(extent) <= 1:
            raise Undecided.of(f"whether it can drop the axis of {extent}", extent)
    return ops.squeeze(x, listed or [k for k, n in enumerate(x.shape) if n == 1])


@converts("Unsqueeze")
def unsqueeze(x: Value, operand: Value | None = None, *, axes: Ints | None = None) -> Value:
    return ops.unsqueeze(x, listed_ints(operand, axes, "axes") or [])


@converts("Transpose")
def transpose(x: Value, *, perm: Ints = ()) -> Value:
    return ops.transpose(x, perm or reversed(range(x.rank)))


@converts("Expand")
def expand(x: Value, shape: Value) -> Value:
    return ops.broadcast_to(x, broadcast_shape(x.shape, tuple(counted_extents(shape, "shape"))))


@converts("Tile", since=6)
def tile(x: Value, repeats: Value) -> Value:
    return ops.tile(x, counted_extents(repeats, "repeats"))


@converts("Concat")
def concat(*parts: Value, axis: int = 1) -> Value:
    return ops.concat(parts, axis)


@converts("Split")
def split(
    x: Value,
    operand: Value | None = None,
    *,
    layer: NodeLayer,
    axis: int = 0,
    num_outputs: int | None = None,
    split: Ints | None = None,
) -> list[Value]:
    count, extent = len(layer.outputs), x.shape[ops.normalize_axis(axis, x.rank)]
    longest = divide_up(extent, count)
    sizes = listed_extents(operand, split, "sizes") or [
        minimum(longest, maximum(extent - k * longest, 0)) for k in range(count)
    ]
    ops.require(len(sizes) == count and num_outputs in (None, count), f"it does not split into its {count} outputs")
    return ops.split(x, axis, sizes)


@converts("Slice")
def slice_by_attributes(x: Value, *, starts: Ints, ends: Ints, axes: Ints | None = None) -> Value:
    return _slice(x, list(map(Offset, starts)), list(map(Offset, ends)), axes, None)


@converts("Slice", since=10)
def slice_by_operands(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    bounds = offsets(starts, "start"), offsets(ends, "end")
    return _slice(x, *bounds, listed_ints(axes, None, "axes"), listed_ints(steps, None, "step"))


def _slice(x: Value, starts: Sequence[Offset], ends: Sequence[Offset], axes: Ints | None, steps: Ints | None) -> Value:
    axes, steps = distinct_axes(axes or range(len(starts)), x.rank), steps or [1] * len(starts)
    ops.require(
        len(starts) == len(ends) == len(axes) == len(steps), "its starts, ends, axes and steps differ in length"
    )
    slices = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        stop = None if end.is_known and end.amount in _NO_END else end
        # Unlike Python, ONNX moves a start that lies before the axis onto its first element, even when going backwards.
        (first,) = offsets(ops.Max(start.value, -x.shape[axis]), "start") if step < 0 else [start]
        if first.is_known and end.is_known:
            slices[axis] = slice(first.amount, stop and stop.amount, step)
        else:
            x = sliced(x, axis, first, stop, step)
    return ops.slice_axes(x, slices)


@converts("Pad", since=2)
def pad_by_attributes(x: Value, *, pads: Ints, mode: str = "constant", value: float = 0.0) -> Value:
    return pad(x, constant(pads, INT64), constant(value, x.dtype), mode=mode)


@converts("Pad", since=11)
def pad(
    x: Value, pads: Value, value: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    padded = distinct_axes(known_ints(axes, "axes") if axes else range(x.rank), x.rank)
    widths = dict(zip(padded, before_and_after(counted_extents(pads, "padding"), len(padded)), strict=True))
    ends = [widths.get(axis, (0, 0)) for axis in range(x.rank)]
    fill = scalar(value, "padding value") if value and value.size != 0 else constant(0, x.dtype)
    if all(most(n + minimum(a, 0) + minimum(b, 0)) >= 0 for n, (a, b) in zip(x.shape, ends, strict=True)):
        return ops.pad(x, ends, choose("mode", mode, _PAD_MODES), fill)
    # It crops all of x, and some of what it adds at the other end.
    ops.require(mode == "constant", f"it crops more than there is of {x.type}")
    return ops.broadcast_to(fill, (extent + sum(end) for extent, end in zip(x.shape, ends, strict=True)))


@converts("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    pixels = _pixels(x, blocksize)
    if choose("mode", mode, _CHANNEL_COMES_FIRST):
        pixels = _transpose_channels(pixels, (-1, blocksize**2))
    return ops.channels_first(ops.depth_to_space(pixels, (blocksize, blocksize)))


@converts("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    pixels = ops.space_to_depth(_pixels(x, blocksize), (blocksize, blocksize))
    if choose("mode", mode, _CHANNEL_COMES_FIRST):
        pixels = _transpose_channels(pixels, (blocksize**2, -1))
    return ops.channels_first(pixels)


def _pixels(x: Value, blocksize: int) -> Value:
    ops.require(x.rank == 4 and blocksize > 0, f"blocks of {blocksize}x{blocksize} do not fit {x.type}")
    return ops.channels_last(x)


def _transpose_channels(pixels: Value, matrix: tuple[int, int]) -> Value:
    return ops.reshape(ops.transpose(ops.reshape(pixels, (*pixels.shape[:3], *matrix)), (0, 1, 2, 4, 3)), pixels.shape)
