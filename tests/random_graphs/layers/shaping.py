"""Layers that only move elements, of any type."""

import numpy as np

from tests.random_graphs.builder import require


def transpose(b, x):
    require(x.rank > 1)
    channels_last, channels_first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    return b.apply(
        "Transpose", x, perm=b.shuffled(range(x.rank)) if b.one_in(2) else b.pick(channels_last, channels_first)
    )


def reshape(b, x):
    axis = b.between(0, max(x.rank - 1, 0))
    before, extent, after = x.shape[:axis], (*x.shape, 1)[axis], x.shape[axis + 1 :]
    return b.pick(
        lambda: b.apply("Reshape", x, [*before, b.divisor(extent), -1, *after]),
        lambda: b.apply("Reshape", x, [*[0] * axis, -1, *after[1:]]),
        lambda: b.apply("Reshape", x, [b.divisor(x.size), -1]),
        lambda: b.apply("Flatten", x, axis=axis),
        lambda: b.apply("Unsqueeze", x, [b.pick(axis, -1)]),
        lambda: b.apply("Squeeze", x, [b.pick(*[k for k, n in enumerate(x.shape) if n == 1])]),
        lambda: b.apply("Reshape", x, b.apply("Shape", b.pick(x, *[y for y in b.results if y.size == x.size]))),
        lambda: b.apply(b.pick("Identity", "Dropout"), x),
    )()


def slice_(b, x):
    axes = b.shuffled(range(x.rank))[: b.pick(1, 1, 2)]
    require(axes)
    ranges = [
        b.pick((1, 999, 1), (0, -1, 1), (0, 1, 1), (0, 999, 2), (1, 999, 3), (-1, -999, -1), (-2, 0, -2)) for _ in axes
    ]
    starts, ends, steps = map(list, zip(*ranges, strict=True))
    return b.apply("Slice", x, starts, ends, axes, steps)


def split(b, x):
    """One part goes on, and the others are there to be shared."""
    axis = b.pick(1, b.axis(x))
    require(axis < x.rank and x.shape[axis] > 1)
    first = b.pick(x.shape[axis] // 2, 1, x.shape[axis] - 1)
    parts = b.shuffled(b.apply("Split", x, [first, x.shape[axis] - first], axis=axis, outputs=2))
    b.results.append(parts[1])
    return parts[0]


def concat(b, x):
    axis = b.pick(1, -1, b.axis(x))
    require(axis < x.rank)

    def others(shape):
        return np.delete(shape, axis).tolist()

    def part():
        if not b.one_in(4):
            return b.pick(*[y for y in fitting if y.dtype == x.dtype and others(y.shape) == others(x.shape)])
        shape = list(x.shape)
        shape[axis] = b.pick(1, 3, 0)
        return b.pick(b.constant, b.input)(b.array(shape, x.dtype))

    fitting = [y for y in (*b.results, x) if y.rank == x.rank]
    parts = b.shuffled([x, *(part() for _ in range(b.pick(1, 1, 2)))])
    # ONNX Runtime overlooks the shapes of empty parts.
    require(all(others(y.in_run(k).shape) == others(x.in_run(k).shape) for y in parts for k in range(b.runs)))
    return b.apply("Concat", *parts, axis=axis)


def pad(b, x, first_axis=0):
    mode = b.pick("constant", "constant", "edge", "reflect", "wrap")
    amounts = (0, 1, 1, 2, -1) if mode == "constant" else (0, 1, 1, 2)
    pads = [b.pick(*amounts) if k >= first_axis and n > 2 else 0 for _ in range(2) for k, n in enumerate(x.least_shape)]
    require(any(pads))
    return b.apply("Pad", x, pads, x.dtype.type(1) if b.one_in(4) else None, mode=mode)


def repeat(b, x):
    if b.one_in(2):
        return b.apply("Tile", x, [b.pick(1, 1, 2) for _ in x.shape])
    return b.apply(
        "Expand",
        x,
        [
            *[2] * b.pick(0, 1),
            *(b.pick(1, 2, 5) if n == 1 else n if x.is_fixed(k) else 1 for k, n in enumerate(x.shape)),
        ],
    )


def gather(b, x):
    axis = b.axis(x)
    extent, given = x.least_shape[axis], b.pick(b.constant, b.input)
    require(extent)
    if b.one_in(3):
        return b.apply("GatherElements", x, given(b.rng.integers(-extent, extent, x.shape)), axis=axis)
    indices = b.rng.integers(-extent, extent, b.pick((), (1,), (3,), (2, 2)), b.pick(np.int64, np.int32))
    return b.apply("Gather", x, given(indices), axis=axis)


def scatter(b, x):
    require(x.rank)
    rows = b.rng.permutation(x.least_shape[0])[: b.pick(1, 2, 3), None]
    updates = b.input(b.array((len(rows), *x.shape[1:]), x.dtype))
    return b.apply("ScatterND", x, b.pick(b.constant, b.input)(rows), updates)


def rearrange(b, x):
    require(x.rank == 4)
    batch, channels, *image = x.shape

    def shuffle_channels():
        groups = b.apply("Reshape", x, [batch, b.divisor(channels), -1, *image])
        return b.apply("Reshape", b.apply("Transpose", groups, perm=[0, 2, 1, 3, 4]), list(x.shape))

    return b.pick(
        shuffle_channels,
        lambda: b.apply("DepthToSpace", x, blocksize=2, mode=b.pick("DCR", "CRD")),
        lambda: b.apply("SpaceToDepth", x, blocksize=2),
        lambda: b.apply("Trilu", x, np.int64(b.pick(0, 1, -1)), upper=b.pick(0, 1)),
    )()


MOVES = (transpose, transpose, reshape, reshape, slice_, split, concat, concat, pad, repeat, gather, scatter, rearrange)


def move(b, x):
    return b.pick(*MOVES)(b, x)
