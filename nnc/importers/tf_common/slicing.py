"""Operators that take regular parts of a tensor."""

from nnc import ops
from nnc.importers.offsets import offsets, window
from nnc.importers.operands import cast, integer, integers, require_integers
from nnc.ir import INT64, Value, limits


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


def unpack(x: Value, *, num: int = 0, axis: int = 0) -> list[Value]:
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


def reverse(x: Value, axes: Value) -> Value:
    return ops.slice_axes(x, dict.fromkeys(integers(axes, "axes"), slice(None, None, -1)))
