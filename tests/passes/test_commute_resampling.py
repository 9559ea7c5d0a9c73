import numpy as np

from nnc import ops
from nnc.passes.resolution import commute_resampling
from tests.support.graphs import checked, conv, kinds, tensor

X = tensor(1, 6, 6, 8)
SAME = ops.Window.of([3, 3], pads=[(1, 1)] * 2)
HALVE = ops.AveragePool(ops.Window.of([2, 2], [2, 2]))


def commuted(*results):
    return kinds(checked(commute_resampling, *results))


def test_pool_runs_on_the_fewer_channels():
    assert commuted(conv(ops.AveragePool(SAME)(X), 2)) == "Conv AveragePool"
    assert commuted(conv(ops.AveragePool(SAME)(X), 16)) == "AveragePool Conv"


def test_counted_padding_must_not_dilute_the_bias():
    pool = ops.AveragePool(SAME, SAME.pads)
    assert commuted(conv(pool(X), 2)) == "Conv AveragePool Add"
    assert commuted(pool(conv(X, 16))) == "Conv AveragePool"


def test_conv_runs_on_the_fewer_pixels():
    double = ops.Taps.linear(np.arange(12) / 2)
    assert commuted(conv(ops.resize(X, {1: double, 2: double}), 8)) == "Conv Resize"
    louder = double._replace(weights=ops.Mul(double.weights, 2))
    assert commuted(conv(ops.resize(X, {1: louder}), 8)) == "Conv Resize Add"
    assert commuted(HALVE(conv(X, 4))) == commuted(conv(HALVE(X), 4)) == "AveragePool Conv"


def test_what_does_not_commute():
    assert commuted(conv(ops.MaxPool(SAME)(X), 2)) == "MaxPool Conv"
    assert commuted(conv(ops.AveragePool(SAME)(X), 2, [2, 2])) == "AveragePool Conv"
    assert commuted(conv(ops.resize(X, {3: ops.Taps.linear(np.arange(16) / 2)}), 2)) == "Resize Conv"


def test_whole_sums_are_pooled_as_they_are():
    counts = ops.Conv(ops.Window.of([1, 1]))(X, np.ones((8, 1, 1, 8), np.float32), np.zeros(8, np.float32))
    assert commuted(HALVE(counts)) == "Conv AveragePool"
