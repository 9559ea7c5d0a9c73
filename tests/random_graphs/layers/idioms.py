"""Several layers in an order that a pass looks for, and that chance would seldom bring together."""

from math import prod

import numpy as np

from tests.random_graphs.builder import require
from tests.random_graphs.data import WHOLE
from tests.random_graphs.layers import elementwise, reductions, shaping, spatial


def _pointwise(b, x, outputs=None, stride=1):
    return spatial.convolve(b, x, outputs or spatial.channels(b), **spatial.same(x, 1, stride))


def padded_window(b, x):
    x = elementwise.relu(b, x) if b.one_in(2) else x
    pads = [pad for _ in range(2) for pad in (0, 0, *(b.pick(1, 0, 2) for _ in spatial.image_extents(x)))]
    return b.pick(spatial.conv, spatial.max_pool, spatial.average_pool)(b, b.apply("Pad", x, pads))


def cropped_conv(b, x):
    y = spatial.convolve(b, x, spatial.channels(b), **spatial.same(x, b.pick(3, 5)))
    return b.apply("Slice", y, [b.pick(1, 0)], [b.pick(-1, 999)], [b.between(2, y.rank - 1)])


def scaled_conv(b, x):
    def scale(y):
        return b.pick(spatial.batch_norm, elementwise.affine)(b, y)

    return scale(spatial.conv(b, x)) if b.one_in(2) else spatial.conv(b, scale(x))


def counted(b, x):
    """Whole sums are exact, so their quotient is the same everywhere, and so is what a step makes of it."""
    require(x.is_whole and b.data == WHOLE)
    y = b.pick(spatial.conv, spatial.dense_conv)(b, x)
    require(y.is_exact)
    return b.apply("Floor", b.apply("Div", y, np.float32(b.pick(3, 7, 9, 49))))


def subsampled(b, x):
    y = elementwise.activation(b, b.pick(spatial.conv, spatial.residual, spatial.pool)(b, x))
    return _pointwise(b, y, stride=b.pick(2, 3))


def resampled_and_mixed(b, x):
    if b.one_in(3):
        return spatial.average_pool(b, _pointwise(b, x))
    return _pointwise(b, b.pick(spatial.resize, spatial.average_pool)(b, x), b.pick(1, 2, 4))


def branches(b, x):
    """Inception's block: results that are written straight into their concatenation."""
    y = spatial.convolve(b, x, spatial.channels(b), **spatial.same(x, 3))
    parts = [_pointwise(b, x), y, b.pick(lambda: x, lambda: b.apply("MaxPool", x, **spatial.same(x, 3)))()]
    joined = b.apply("Concat", *b.shuffled(parts), axis=1)
    return b.pick(elementwise.activation, spatial.batch_norm, shaping.split)(b, joined)


def two_moves(b, x):
    first = b.pick(shaping.transpose, shaping.reshape, shaping.slice_, shaping.pad, shaping.concat, shaping.repeat)
    y = elementwise.affine(b, first(b, x)) if b.one_in(3) else first(b, x)
    return b.pick(first, shaping.slice_, shaping.transpose)(b, y)


def spelled_norm(b, x):
    axes = b.pick([-1], list(range(2, x.rank)), [b.axis(x)])
    require(axes)
    rounding = 2 + prod(x.shape[axis] for axis in axes) ** 0.5
    centred = b.apply("Sub", x, b.apply("ReduceMean", x, axes, rounding=rounding, sums=1), rounding=1)
    variance = b.apply("ReduceMean", b.apply("Pow", centred, np.float32(2), rounding=1), axes, rounding=rounding)
    deviation = b.apply("Sqrt", b.apply("Add", variance, np.float32(0.01), rounding=1), rounding=1)
    return b.apply("Div", centred, deviation, rounding=2)


def classifier(b, x):
    return reductions.gemm(b, b.apply("Flatten", spatial.conv(b, x)))
