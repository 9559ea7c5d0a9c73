"""Inputs with free sizes, and the layers that read shapes, count their data, or keep state."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, numpy_helper

from tests.random_graphs.builder import require
from tests.random_graphs.layers import elementwise, quantized, spatial
from tests.random_graphs.tensors import FreeSize, Tensor

RUNS = 4


def first_input(b):
    """The runs take the most, the least, and then two choices between, so that small runs follow large ones."""
    b.runs = RUNS

    def free(stem, least, step, steps):
        between = (least + step * b.between(0, steps) for _ in range(RUNS - 2))
        most = least + step * steps
        b.sizes.append(FreeSize(b.name(stem), least, most, step, (most, least, *between)))
        return b.sizes[-1]

    def batch():
        return free("batch", b.pick(1, 1, 0), 1, b.pick(2, 1, 3))

    def length():
        return free("length", b.pick(1, 0, 1, 2, 5, 8), b.pick(1, 1, 1, 2, 4), b.pick(9, 3, 6, 18))

    def side(stem):
        step = b.pick(1, 1, 1, 2, 3, 4)
        return free(stem, b.pick(step, 1, 3, 4, 8), step, b.pick(10, 4, 7, 13) // step)

    def either(make, *fixed):
        return b.pick(*fixed) if b.one_in(2) else make()

    def image():
        height = side("height")
        return (
            either(batch, 1, 1, 2),
            spatial.channels(b),
            height,
            b.pick(lambda: side("width"), lambda: side("width"), lambda: height, lambda: 7)(),
        )

    axes = b.pick(
        *[image] * 4,
        lambda: (1, b.pick(16, 8, 32, 19), side("height"), side("width")),
        lambda: (batch(), spatial.channels(b), b.pick(6, 1, 4, 9), b.pick(6, 1, 5, 8)),
        lambda: (1, b.pick(1, 3, 4), free("depth", b.pick(1, 3), 1, 3), either(lambda: side("height"), 3, 4), 4),
        lambda: (either(batch, 1, 2), spatial.channels(b), length()),
        *[lambda: (either(batch, 1, 2), length(), spatial.channels(b))] * 2,
        lambda: (length(), b.pick(10, 1, 7, 64)),
        lambda: b.shuffled([length(), *(either(batch, 3, 1, 5) for _ in range(b.between(0, 2)))]),
    )()
    sizes = [axis if isinstance(axis, FreeSize) else None for axis in axes]
    shape = [size.most if size else n for size, n in zip(sizes, axes, strict=True)]
    kind = b.pick(*["float"] * 5, "quantized", "quantized", "other")
    if kind == "quantized":
        return quantized.quantized_input(b, shape, sizes=sizes)
    if kind == "other":
        return b.input(b.array(shape, b.pick(np.int32, np.int64, np.uint8, bool, np.float64)), sizes)
    if len(shape) == 4 and b.one_in(2):
        last = b.input(np.moveaxis(b.sample(shape), 1, -1).copy(), [sizes[axis] for axis in (0, 2, 3, 1)])
        return b.apply("Transpose", last, perm=[0, 3, 1, 2])
    return b.input(b.sample(shape), sizes)


def _free_axis(b, x):
    return b.pick(*(axis for axis in range(x.rank) if not x.is_fixed(axis)))


def _extents(b, x, start, end):
    """In either of the exporters' spellings."""
    if b.one_in(2):
        return b.apply("Shape", x, start=start, end=end)
    return b.apply("Gather", b.apply("Shape", x), list(range(start, end)))


def _extent(b, x, axis):
    return _extents(b, x, axis, axis + 1)


def _part_of(b, n):
    """From 0 to n."""
    return b.pick(
        lambda: b.apply("Div", n, [b.pick(2, 3)]),
        lambda: b.apply("Div", b.apply("Add", n, [1]), [2]),
        lambda: b.apply("Min", n, [b.pick(1, 3, 6)]),
        lambda: b.apply("Max", b.apply("Sub", n, [b.pick(1, 4)]), [0]),
        lambda: b.apply("Sub", n, b.apply("Mod", n, [b.pick(2, 4)])),
    )()


def _positions(b, n):
    return b.apply("Range", np.int64(0), b.apply("Squeeze", n, [0]), np.int64(1))


def _along(b, vector, x, axis):
    return b.apply("Unsqueeze", vector, list(range(1, x.rank - axis))) if axis < x.rank - 1 else vector


def _combined(b, x, y):
    operator = "Xor" if x.dtype.kind == "b" else b.pick("Add", "Mul", "Max")
    return b.apply(operator, *b.shuffled([x, y]), rounding=int(x.dtype.kind == "f"))


def shape_arithmetic(b, x):
    axis = _free_axis(b, x)
    n, shape = _extent(b, x, axis), b.apply("Shape", x)

    def merged():
        first = min(axis, x.rank - 2) if b.one_in(2) else max(axis - 1, 0)
        require(x.rank > 1)
        product = b.apply("Mul", _extent(b, x, first), _extent(b, x, first + 1))
        target = b.apply(
            "Concat", b.apply("Shape", x, end=first), product, b.apply("Shape", x, start=first + 2), axis=0
        )
        y = b.apply("Reshape", x, target, allowzero=1)
        if b.one_in(2):
            return y
        return b.apply("Reshape", elementwise.activation(b, y) if y.dtype == np.float32 else y, shape, allowzero=1)

    def sliced():
        start, end = b.pick(([0], _part_of(b, n)), (_part_of(b, n), n), (b.apply("Neg", _part_of(b, n)), [999]))
        return b.apply("Slice", x, start, end, [axis], [b.pick(1, 1, 2)])

    def split():
        first = _part_of(b, n)
        lengths = b.apply("Concat", first, b.apply("Sub", n, first), axis=0)
        parts = b.apply("Split", x, lengths, axis=axis, outputs=2)
        return b.apply("Concat", *b.shuffled(parts), axis=axis) if b.one_in(2) else b.pick(*parts)

    def in_blocks():
        """Padded to a multiple, as for windowed attention."""
        block = b.pick(2, 3, 4)
        missing = b.apply("Mod", b.apply("Sub", [block], b.apply("Mod", n, [block])), [block])
        y = b.apply("Pad", x, b.apply("Concat", *b.shuffled([[0], missing]), axis=0), None, [axis])
        if b.one_in(2):
            return y
        blocks = b.apply("Div", _extent(b, y, axis), [block])
        target = [b.apply("Shape", y, end=axis), blocks, [block], b.apply("Shape", y, start=axis + 1)]
        return b.apply("Reshape", y, b.apply("Concat", *target, axis=0), allowzero=1)

    def with_positions():
        places = _positions(b, n)
        if b.one_in(2):
            return _combined(b, x, _along(b, elementwise.cast(b, places, x.dtype), x, axis))
        table = b.array(x.shape[axis] + b.pick(0, 5), x.dtype)
        looked_up = b.apply("Gather", table, places) if b.one_in(2) else b.apply("Slice", table, [0], n)
        return _combined(b, x, _along(b, looked_up, x, axis))

    def with_filled():
        if b.one_in(2):
            filled = b.apply("ConstantOfShape", shape, value=numpy_helper.from_array(b.array(1, x.dtype)))
        else:
            filled = b.apply("Expand", b.array(b.broadcast_shape(x), x.dtype), shape)
        if x.rank > 1 and b.one_in(3):
            filled = b.apply("Trilu", filled, upper=b.pick(0, 1))
        return b.apply("Concat", filled, x, axis=b.axis(x)) if b.one_in(4) else _combined(b, x, filled)

    def scaled():
        require(x.dtype == np.float32)
        count = b.apply("Cast", b.apply("Max", b.pick(n, b.apply("Size", x)), np.int64(1)), to=TensorProto.FLOAT)
        return b.apply("Div", x, b.apply("Sqrt", count, rounding=1), rounding=2)

    def picked():
        last = b.apply("Sub", n, [1])
        backwards = b.apply("Sub", last, _positions(b, n))
        return b.apply("Gather", x, b.pick(b.apply("Squeeze", last, [0]), backwards, _positions(b, n)), axis=axis)

    def resized_back():
        """A U-Net's way to meet its skip connection."""
        require(x.dtype == np.float32)
        y = b.apply("MaxPool", x, **spatial.same(x, 3, 2))
        y = b.apply("Resize", y, None, None, shape, mode="linear", rounding=4 + max(x.shape[2:]), floor=x.largest)
        return b.apply("Concat", y, x, axis=1)

    def repeated():
        return b.apply("Expand", b.apply("Unsqueeze", x, [0]), b.apply("Concat", _part_of(b, n), shape, axis=0))

    return b.pick(
        merged, merged, sliced, split, in_blocks, with_positions, with_filled, scaled, picked, resized_back, repeated
    )()


def counted(b, x):
    """The data decides an extent of the result."""
    require(x.rank)
    axis = b.between(0, x.rank - 1)

    def mask_of(y):
        return y if y.dtype.kind == "b" else b.apply("Greater", y, b.array((), y.dtype), jumps=True)

    def mask_along():
        others = [k for k in range(x.rank) if k != axis]
        require(all(x.least_shape[k] for k in others))
        line = b.apply("Slice", x, [0] * len(others), [1] * len(others), others) if others else x
        return mask_of(b.apply("Squeeze", line, others) if others else line)

    def number():
        return b.apply("ReduceSum", b.apply("Cast", mask_along(), to=TensorProto.INT64))

    def masked():
        return b.apply("GatherND", x, b.apply("Transpose", b.apply("NonZero", mask_of(x))))

    def put_back():
        places = b.apply("Transpose", b.apply("NonZero", mask_of(x)))
        chosen = b.apply("GatherND", x, places)
        return b.apply("ScatterND", x, places, _combined(b, chosen, chosen))

    def unique():
        require(x.is_exact and x.size < 300)
        return b.pick(*b.apply("Unique", x, sorted=b.pick(1, 0), outputs=4))

    def best():
        require(x.is_exact and all(x.least_shape))
        return b.pick(*b.apply("TopK", x, number(), axis=axis, outputs=2))

    return b.pick(
        masked,
        put_back,
        lambda: b.apply("NonZero", mask_of(x)),
        *[lambda: b.apply("Compress", x, mask_along(), axis=axis)] * 2,
        lambda: b.apply("Gather", x, b.apply("Squeeze", b.apply("NonZero", mask_along()), [0]), axis=axis),
        lambda: b.apply("Slice", x, [0], number(), [axis]),
        unique,
        best,
    )()


def cached(b, x):
    """x after what the earlier runs had of it: all of that, or a fixed number of the last rows."""
    axis = _free_axis(b, x)
    require(all(x.is_fixed(k) for k in range(x.rank) if k != axis))
    name, kept = b.name("past"), b.pick(0, 0, 1, 4)

    def history(arrays):
        """What each run starts from."""
        found = [np.zeros((*x.shape[:axis], kept, *x.shape[axis + 1 :]), x.dtype)]
        for array in arrays[:-1]:
            found.append(np.concatenate([found[-1], array], axis)[*[slice(None)] * axis, -kept:])
        return found

    values = history([each.value for each in x.runs])
    tolerances = history([np.zeros_like(y.value) if y.tolerance is None else y.tolerance for y in x.runs])
    first, *later = (Tensor(name, v, None if x.is_exact else t) for v, t in zip(values, tolerances, strict=True))
    past = replace(first, later=tuple(later))
    if not kept:
        lengths = past.extents(axis)
        b.sizes.append(FreeSize(b.name("past_length"), 0, lengths[-1] + b.pick(0, 3), 1, lengths))
        past.dimensions = (None,) * axis + (b.sizes[-1].name,)
    whole = b.apply("Concat", past, x, axis=axis)
    past.next = b.apply("Slice", whole, [-kept], [2**63 - 1], [axis]) if kept else b.apply("Identity", whole)
    return whole
