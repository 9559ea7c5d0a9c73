"""Sums of tens of thousands of terms of one sign. ONNX Runtime loses accuracy on some, so float64 is the reference."""

import numpy as np

from tests.random_graphs.layers import spatial

_ROUNDING = 32  # Whatever the length.


def _picture(b, shape):
    """In a flat one, all the additions round the same way."""
    levels = b.rng.integers(1, 256, b.pick(1, 3, 50)) / 255
    return np.float32(b.rng.choice(levels, shape))


def _sum(b, operator, meaning, *operands, **attributes):
    return b.apply(operator, *operands, meaning=meaning, rounding=_ROUNDING, **attributes)


def _length(b):
    return b.pick(40_000, 65_536, 25_001)


def _gram_matrix(b):
    x = b.input(_picture(b, (b.pick(2, 3, 5), _length(b))))
    return _sum(b, "MatMul", np.matmul, x, b.apply("Transpose", x))


def _dense(b):
    x = b.input(_picture(b, (b.pick(1, 2), _length(b))))
    return _sum(b, "MatMul", np.matmul, x, _picture(b, (x.shape[1], b.pick(2, 3))))


def _reduction(b):
    axis, (operator, function) = b.pick(0, 1), b.pick(("ReduceSum", np.sum), ("ReduceMean", np.mean))
    x = b.input(_picture(b, (_length(b), b.pick(2, 5))[:: -1 if axis else 1]))
    return _sum(b, operator, lambda x, _: function(x, axis, keepdims=True), x, [axis])


def _window(b):
    """A pool or a convolution whose window is the whole image, or one of two columns of it."""
    inputs, height, width, columns = b.pick(1, 2, 3), b.pick(90, 128), b.pick(100, 81), b.pick(2, 2, 1)
    x = b.input(_picture(b, (1, inputs, height, columns * width)))
    window = {"kernel_shape": [height, width], "strides": [1, width]}

    def parts(x):
        return x.reshape(inputs, height, columns, width)

    if b.one_in(2):
        return _sum(b, "AveragePool", lambda x: parts(x).mean((1, 3))[None, :, None], x, **window)
    if b.one_in(2):
        weights, spelling, group = (inputs, 1), "chjw,cdhw->cj", inputs
    else:
        weights, spelling, group = (min(spatial.channels(b), 3), inputs), "chjw,ochw->oj", 1

    def convolved(x, weights):
        return np.einsum(spelling, parts(x), weights)[None, :, None]

    return _sum(b, "Conv", convolved, x, _picture(b, (*weights, height, width)), group=group, **window)


def long_sum(b):
    return b.pick(_gram_matrix, _dense, _reduction, _window, _window)(b)
