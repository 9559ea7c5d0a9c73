"""Operators that read, change or fill a shape, or that take regular parts of a tensor."""

from math import prod

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.offsets import Offset, counted_extents, offsets, sliced
from nnc.importers.operands import cast, extents, integer, integers, pairs, require_integers
from nnc.importers.source import Converter
from nnc.importers.tf_common.lengths import arange, part, span
from nnc.ir import (
    INT32,
    INT64,
    Dim,
    Extent,
    Undecided,
    Value,
    constant,
    fixed,
    is_positive,
    least,
    maximum,
    minimum,
    most,
    sizes_in,
)
from nnc.ops.checks import broadcast_shape

MIRRORS: dict[str, ops.PadMode] = {"REFLECT": "reflect", "SYMMETRIC": "symmetric"}


def _squeeze(x: Value, *, squeeze_dims: tuple[int, ...] | None = None) -> Value:
    for extent in () if squeeze_dims else x.shape:
        if isinstance(extent, Dim) and least(extent) <= 1:
            raise Undecided.of(f"it names no axes, so whether {extent} is 1", extent)
    return ops.squeeze(x, squeeze_dims or [axis for axis, extent in enumerate(x.shape) if extent == 1])


def reshape(x: Value, shape: Value) -> Value:
    """Where the data has decided how large x is, one extent that it decides as well must be what the others leave."""
    wanted = offsets(shape, "shape")
    if any(size.is_count for size in sizes_in(x.shape)) and sum(not n.is_known or n.amount == -1 for n in wanted) == 1:
        return ops.reshape(x, (n.amount if n.is_known else -1 for n in wanted))
    return ops.reshape(x, extents(shape, "shape"))


def _pad(x: Value, paddings: Value, fill: Value | None = None) -> Value:
    return ops.pad(x, pairs(paddings, "paddings", x.rank), fill=0 if fill is None else ops.reshape(fill, ()))


def _broadcast_args(a: Value, b: Value) -> Value:
    return constant(broadcast_shape(tuple(extents(a, "shapes")), tuple(extents(b, "shapes"))), a.dtype)


def _extent(x: Value, axis: int) -> Extent:
    return x.shape[ops.normalize_axis(axis, x.rank)]


def _equal_parts(x: Value, axis: int, count: int) -> list[Value]:
    extent = _extent(x, axis)
    problem = f"{count} parts do not divide {x.type}"
    ops.require(0 < count <= max(most(extent), 1), problem)
    ops.require_equal(extent % count, 0, problem)
    return ops.split(x, axis, [extent // count] * count)


def split(axis: Value, x: Value, *, num_splits: int = 0) -> list[Value]:
    return _equal_parts(x, integer(axis, "axis"), num_splits)


def split_v(x: Value, size_splits: Value, axis: Value, *, num_splits: int = 0) -> list[Value]:
    """A size of -1 takes what the others leave."""
    along, sizes = integer(axis, "axis"), extents(size_splits, "sizes", num_splits)
    if -1 in sizes:
        sizes[sizes.index(-1)] = _extent(x, along) - (sum(sizes) + 1)
    return ops.split(x, along, sizes)


def _unpack(x: Value, *, num: int = 0, axis: int = 0) -> list[Value]:
    ops.require_equal(_extent(x, axis), num, f"axis {axis} of {x.type} does not have {num} parts")
    return [ops.squeeze(each, [axis]) for each in _equal_parts(x, axis, num)]


def coordinates(operand: Value, x: Value, what: str) -> list[Value]:
    """One scalar for each axis of x. They may depend on the data."""
    require_integers(operand, what)
    vector = ops.reshape(cast(operand, INT64), [x.rank])
    return [ops.reshape(each, ()) for each in ops.split(vector, 0, [1] * x.rank)]


def sized_slice(x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 reaches to the end."""
    starts, sizes = offsets(begin, "start"), offsets(size, "size")
    ops.require(len(starts) == len(sizes) == x.rank, f"its start and its size must have {x.rank} element(s)")
    spans = {}
    for axis, (start, n) in enumerate(zip(starts, sizes, strict=True)):
        if start.is_known and n.is_known:
            spans[axis] = span(x, axis, start.amount, n.amount)
        else:
            x = part(x, axis, start, n)
    return ops.slice_axes(x, spans)


def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    strides: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    """Python's x[...]. Bit k of a mask says what kind of subscript entry k is; with `offset`, ends are lengths."""
    starts, ends, steps = offsets(begin, "start"), offsets(end, "end"), integers(strides, "strides", fixed(begin.size))
    ops.require(len(ends) == len(starts), f"its end {end.type} must have {len(starts)} element(s)")
    ellipses = [k for k in range(len(starts)) if ellipsis_mask >> k & 1]
    subscripts = sum(not (ellipsis_mask | new_axis_mask) >> k & 1 for k in range(len(starts)))
    ops.require(len(ellipses) <= 1 and subscripts <= x.rank, f"its subscripts do not fit {x.type}")

    spans: dict[int, ops.Span] = {}
    shape: list[Extent] = []
    axis = 0
    for k, (since, until, step) in enumerate(zip(starts, ends, steps, strict=True)):
        start, stop = None if begin_mask >> k & 1 else since, None if end_mask >> k & 1 else until
        if k in ellipses:
            skipped = x.shape[axis : axis + x.rank - subscripts]
            shape += skipped
            axis += len(skipped)
        elif new_axis_mask >> k & 1:
            shape.append(1)
        elif shrink_axis_mask >> k & 1:
            index = start or Offset(0)
            if place := _place(x, axis, index):
                spans[axis] = place
            else:
                x = ops.Gather(axis)(x, ops.reshape(index.value, [1]))
            axis += 1
        else:
            ops.require(step != 0, "its strides must not be 0")
            if stop and offset:
                stop = stop.plus(_first_index(x, axis, start, step))
            if all(end is None or end.is_known for end in (start, stop)):
                spans[axis] = ops.Span.of(slice(start and start.amount, stop and stop.amount, step), x.shape[axis])
            else:
                x = sliced(x, axis, start, stop, step)
            shape.append(spans[axis].length if axis in spans else x.shape[axis])
            axis += 1
    return ops.reshape(ops.slice_axes(x, spans), (*shape, *x.shape[axis:]))


def _place(x: Value, axis: int, index: Offset) -> ops.Span | None:
    """None if only a run can tell whether the index lies inside, as for the first of the results that it finds."""
    extent, number = x.shape[axis], index.amount
    margins = extent + number, extent - 1 - number
    if not index.is_known or any(least(n) < 0 and any(size.is_count for size in sizes_in(n)) for n in margins):
        return None
    for margin in margins:
        ops.require_at_least(margin, 0, f"the index {number} leaves axis {axis} of {x.type}")
    return ops.Span(number + extent * is_positive(-number), 1)


def _first_index(x: Value, axis: int, start: Offset | None, step: int) -> Offset:
    if start and not start.is_known:
        raise Unsupported("its ends count from a start that depends on the data")
    extent = x.shape[axis]
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    if start is None:
        return Offset(low if step > 0 else high)
    return Offset(minimum(maximum(start.amount + extent * is_positive(-start.amount), low), high))


def _block_shape(x: Value, block_shape: Value) -> list[int]:
    block = integers(block_shape, "block shape")
    ops.require(x.rank > len(block) and min(block, default=0) > 0, f"blocks of {block} do not fit {x.type}")
    return block


def space_to_batch(x: Value, block_shape: Value, paddings: Value) -> Value:
    """The batch is ordered [*block, batch]. Any axes after those of the block, or none, count as the channels."""
    block = _block_shape(x, block_shape)
    rest = x.shape[len(block) + 1 :]
    pixels = ops.reshape(x, (*x.shape[: len(block) + 1], prod(rest)))
    deep = ops.space_to_depth(ops.pad(pixels, [(0, 0), *pairs(paddings, "paddings", len(block)), (0, 0)]), block)
    batch, *image, _ = deep.shape
    blocks = ops.reshape(deep, (batch * prod(image), prod(block), prod(rest)))
    return ops.reshape(ops.transpose(blocks, (1, 0, 2)), (prod(block) * batch, *image, *rest))


def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    block = _block_shape(x, block_shape)
    (batch, *image), rest = x.shape[: len(block) + 1], x.shape[len(block) + 1 :]
    ops.require_equal(batch % prod(block), 0, f"blocks of {block} do not divide the batch of {x.type}")
    batch //= prod(block)
    blocks = ops.transpose(ops.reshape(x, (prod(block), batch * prod(image), prod(rest))), (1, 0, 2))
    whole = ops.depth_to_space(ops.reshape(blocks, (batch, *image, prod(block) * prod(rest))), block)
    kept = ops.pad(whole, [(0, 0), *((-start, -end) for start, end in pairs(crops, "crops", len(block))), (0, 0)])
    return ops.reshape(kept, (*kept.shape[:-1], *rest))


CONVERTERS: dict[str, Converter] = {
    "BroadcastArgs": _broadcast_args,
    "Rank": lambda x: constant(x.rank, INT32),
    "Fill": lambda shape, value: ops.broadcast_to(ops.reshape(value, ()), counted_extents(shape, "shape")),
    "Range": arange,
    "ZerosLike": lambda x: ops.broadcast_to(constant(0, x.dtype), x.shape),
    "BroadcastTo": lambda x, shape: ops.broadcast_to(x, counted_extents(shape, "shape")),
    "ExpandDims": lambda x, axis: ops.unsqueeze(x, [integer(axis, "axis")]),
    "Squeeze": _squeeze,
    "Tile": lambda x, repeats: ops.tile(x, counted_extents(repeats, "repeat counts")),
    "Transpose": lambda x, permutation: ops.transpose(x, integers(permutation, "permutation")),
    "Pad": _pad,
    "PadV2": _pad,
    "ReverseV2": lambda x, axes: ops.slice_axes(x, dict.fromkeys(integers(axes, "axes"), slice(None, None, -1))),
    "Slice": sized_slice,
    "StridedSlice": strided_slice,
    "Unpack": _unpack,
    "BatchToSpaceND": batch_to_space,
    "SpaceToBatchND": space_to_batch,
}
