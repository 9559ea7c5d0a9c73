import numpy as np
import pytest

from nnc import ops
from nnc.passes.fold_padding import fold_padding
from tests.support.graphs import checked, conv, kinds, tensor

X = tensor(1, 5, 6, 2)
BORDER = [(0, 0), (1, 2), (0, 1), (0, 0)]
WINDOW = ops.Window.of([3, 3], [2, 1], pads=[(0, 0), (1, 0)])


def folded(*results):
    return kinds(checked(fold_padding, *results))


def test_zeros_fold_into_a_conv():
    assert folded(conv(ops.pad(X, BORDER), 3, [3, 3], pads=[(1, 1)] * 2)) == "Conv"
    assert folded(conv(ops.pad(X, BORDER, fill=1), 3)) == "Pad Conv"
    assert folded(conv(ops.pad(X, [*BORDER[:3], (0, 1)]), 3)) == "Pad Conv"


@pytest.mark.parametrize("counted", [(), WINDOW.pads])
def test_zeros_count_towards_an_average(counted):
    assert folded(ops.AveragePool(WINDOW, counted)(ops.pad(X, BORDER))) == "AveragePool"


def test_padding_folds_into_a_maximum_only_if_it_never_wins():
    pool = ops.MaxPool(WINDOW)
    assert folded(pool(ops.pad(X, BORDER, fill=-np.inf))) == "MaxPool"
    assert folded(pool(ops.pad(ops.clip(X, 0, 6), BORDER))) == "Max Min MaxPool"
    assert folded(pool(ops.pad(X, BORDER))) == "Pad MaxPool"
    assert folded(pool(ops.pad(ops.Min(X, 6), BORDER))) == "Min Pad MaxPool"
    assert folded(pool(ops.pad(ops.relu(X), [(0, 0), (3, 0), (0, 0), (0, 0)]))) == "Max Pad MaxPool"


def test_cropping_undoes_padding():
    y = conv(X, 3, [3, 3], strides=[2, 1], pads=[(2, 2), (1, 1)])
    assert folded(ops.slice_axes(y, {1: slice(1, None), 2: slice(-1)})) == "Conv"
    assert folded(ops.slice_axes(y, {2: slice(2, None)})) == "Conv Slice"
    assert folded(ops.slice_axes(y, {3: slice(1, None)})) == "Conv Slice"
