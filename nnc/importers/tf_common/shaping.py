"""Operators that read, change or fill a shape, or that take regular parts of a tensor."""

import math
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.offsets import moving_range, offsets, window
from nnc.importers.operands import cast, integer, integers, known, pairs, require_integers
from nnc.importers.source import Converter
from nnc.ir import INT32, INT64, TensorType, Value, constant, limits
from nnc.ops.checks import broadcast_shape, common_dtype

MIRRORS: dict[str, ops.PadMode] = {"REFLECT": "reflect", "SYMMETRIC": "symmetric"}


def _squeeze(x: Value, *, squeeze_dims: tuple[int, ...] | None = None) -> Value:
    return ops.squeeze(x, squeeze_dims or [axis for axis, extent in enumerate(x.shape) if extent == 1])


def _pad(x: Value, paddings: Value, fill: Value | None = None) -> Value:
    return ops.pad(x, pairs(paddings, "paddings", x.rank), fill=0 if fill is None else ops.reshape(fill, ()))


def _broadcast_args(a: Value, b: Value) -> Value:
    return constant(broadcast_shape(tuple(integers(a, "shapes")), tuple(integers(b, "shapes"))), a.dtype)


def _range(start: Value, limit: Value, delta: Value) -> Value:
    dtype = common_dtype(start.type, limit.type, delta.type)
    start, limit, delta = (ops.reshape(x, ()) for x in (start, limit, delta))
    if moving := moving_range(start, limit, delta):
        return moving
    first, end, step = (known(x, "range") for x in (start, limit, delta))
    with np.errstate(all="ignore"):
        steps = float((end - first) / step) if dtype.kind != "b" else math.nan
    ops.require(0 <= steps < math.inf, f"steps of {step} do not lead from {first} to {end}")
    result = TensorType((math.ceil(steps),), dtype)
    # LiteRT adds the steps up one by one, which rounds differently from multiplying.
    limits.reserve(2, result.size, dtype=dtype)
    increments = np.full(result.shape, step)
    increments[:1] = first
    return constant(np.cumsum(increments, dtype=dtype))


def _extent(x: Value, axis: int) -> int:
    return x.shape[ops.normalize_axis(axis, x.rank)]


def _equal_parts(x: Value, axis: int, count: int) -> list[Value]:
    extent = _extent(x, axis)
    ops.require(0 < count <= max(extent, 1) and extent % count == 0, f"{count} parts do not divide {x.type}")
    return ops.split(x, axis, [extent // count] * count)


def split(axis: Value, x: Value, *, num_splits: int = 0) -> list[Value]:
    return _equal_parts(x, integer(axis, "axis"), num_splits)


def split_v(x: Value, size_splits: Value, axis: Value, *, num_splits: int = 0) -> list[Value]:
    """A size of -1 takes what the others leave."""
    along, sizes = integer(axis, "axis"), integers(size_splits, "sizes", num_splits)
    if -1 in sizes:
        sizes[sizes.index(-1)] = _extent(x, along) - (sum(sizes) + 1)
    return ops.split(x, along, sizes)


def _unpack(x: Value, *, num: int = 0, axis: int = 0) -> list[Value]:
    return [ops.squeeze(part, [axis]) for part in _equal_parts(x, axis, num)]


def coordinates(operand: Value, x: Value, what: str) -> list[Value]:
    """One scalar for each axis of x. They may depend on the data."""
    require_integers(operand, what)
    vector = ops.reshape(cast(operand, INT64), [x.rank])
    return [ops.reshape(part, ()) for part in ops.split(vector, 0, [1] * x.rank)]


def sized_slice(x: Value, begin: Value, size: Value) -> Value:
    """A size of -1 reaches to the end."""
    sizes = integers(size, "size", x.rank)
    if begin.data is None and all(0 <= n <= extent for n, extent in zip(sizes, x.shape, strict=True)):
        for axis, (start, n) in enumerate(zip(coordinates(begin, x, "start"), sizes, strict=True)):
            if n != x.shape[axis]:
                x = ops.Gather(axis)(x, ops.Add(start, limits.arange(n, INT64)))
        return x
    axes = zip(integers(begin, "start", x.rank), sizes, x.shape, strict=True)
    bounds = [(start, extent if n == -1 else start + n, extent) for start, n, extent in axes]
    ops.require(all(0 <= start <= end <= extent for start, end, extent in bounds), f"the slice leaves {x.type}")
    return ops.slice_axes(x, {axis: slice(start, end) for axis, (start, end, _) in enumerate(bounds)})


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
    starts, ends, steps = offsets(begin, "start"), offsets(end, "end"), integers(strides, "strides", begin.size)
    ops.require(len(ends) == len(starts), f"its end {end.type} must have {len(starts)} element(s)")
    ellipses = [k for k in range(len(starts)) if ellipsis_mask >> k & 1]
    subscripts = sum(not (ellipsis_mask | new_axis_mask) >> k & 1 for k in range(len(starts)))
    ops.require(len(ellipses) <= 1 and subscripts <= x.rank, f"its subscripts do not fit {x.type}")

    slices: dict[int, slice] = {}
    shape: list[int] = []
    axis = 0
    for k, (since, until, step) in enumerate(zip(starts, ends, steps, strict=True)):
        start, stop = since.amount, until.amount
        starts_late = not since.is_known and not begin_mask >> k & 1
        ends_late = not until.is_known and not (end_mask | shrink_axis_mask) >> k & 1
        if k in ellipses:
            skipped = x.shape[axis : axis + x.rank - subscripts]
            shape += skipped
            axis += len(skipped)
        elif new_axis_mask >> k & 1:
            shape.append(1)
        elif starts_late and shrink_axis_mask >> k & 1:
            x = ops.Gather(axis)(x, ops.reshape(since.value, [1]))
            axis += 1
        elif starts_late or ends_late:
            is_window = starts_late and step == 1 and not (end_mask >> k & 1 or offset)
            x = window(x, axis, since, until.since(since) if is_window else None)
            shape.append(x.shape[axis])
            axis += 1
        elif shrink_axis_mask >> k & 1:
            index = 0 if begin_mask >> k & 1 else start
            ops.require(-x.shape[axis] <= index < x.shape[axis], f"the index {index} leaves axis {axis} of {x.type}")
            slices[axis] = slice(index, index + 1 or None)
            axis += 1
        else:
            ops.require(step != 0, "its strides must not be 0")
            first = None if begin_mask >> k & 1 else start
            if offset:
                stop += slice(first, None, step).indices(x.shape[axis])[0]
            slices[axis] = slice(first, None if end_mask >> k & 1 else stop, step)
            shape.append(len(range(x.shape[axis])[slices[axis]]))
            axis += 1
    return ops.reshape(ops.slice_axes(x, slices), (*shape, *x.shape[axis:]))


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
    batch, *extents, _ = deep.shape
    blocks = ops.reshape(deep, (batch * prod(extents), prod(block), prod(rest)))
    return ops.reshape(ops.transpose(blocks, (1, 0, 2)), (prod(block) * batch, *extents, *rest))


def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    block = _block_shape(x, block_shape)
    (batch, *extents), rest = x.shape[: len(block) + 1], x.shape[len(block) + 1 :]
    ops.require(batch % prod(block) == 0, f"blocks of {block} do not divide the batch of {x.type}")
    batch //= prod(block)
    blocks = ops.transpose(ops.reshape(x, (prod(block), batch * prod(extents), prod(rest))), (1, 0, 2))
    whole = ops.depth_to_space(ops.reshape(blocks, (batch, *extents, prod(block) * prod(rest))), block)
    kept = ops.pad(whole, [(0, 0), *((-start, -end) for start, end in pairs(crops, "crops", len(block))), (0, 0)])
    return ops.reshape(kept, (*kept.shape[:-1], *rest))


CONVERTERS: dict[str, Converter] = {
    "BroadcastArgs": _broadcast_args,
    "Rank": lambda x: constant(x.rank, INT32),
    "Fill": lambda shape, value: ops.broadcast_to(ops.reshape(value, ()), integers(shape, "shape")),
    "Range": _range,
    "ZerosLike": lambda x: ops.broadcast_to(constant(0, x.dtype), x.shape),
    "BroadcastTo": lambda x, shape: ops.broadcast_to(x, integers(shape, "shape")),
    "ExpandDims": lambda x, axis: ops.unsqueeze(x, [integer(axis, "axis")]),
    "Squeeze": _squeeze,
    "Tile": lambda x, repeats: ops.tile(x, integers(repeats, "repeat counts")),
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
