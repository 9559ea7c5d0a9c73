import numpy as np
import pytest

from nnc import Interpreter, ops
from nnc.ops import Add, Div, Mul, Sub
from nnc.passes.fold_affine import fold_affine
from tests.support.graphs import checked, conv, kinds, noise, tensor

X = tensor(1, 5, 4, 4)
SAME = [(1, 1), (1, 1)]


def folded(*results):
    return kinds(checked(fold_affine, *results))


def batch_norm(x):
    channels = x.shape[-1]
    return Add(Mul(noise(1, channels), Div(Sub(x, noise(channels)), 1.7)), noise(1, 1, channels))


def deconv(x):
    return ops.ConvTranspose(ops.Window.of([3, 3], [2, 2]), 2)(x, noise(6, 3, 3, 2), noise(6))


def test_batch_norm_after_a_conv_keeps_the_name_of_the_conv():
    graph = checked(fold_affine, Sub(1, batch_norm(conv(X, 6, [3, 3], pads=SAME, name="stem"))))
    assert (kinds(graph), graph.nodes[0].name) == ("Conv", "stem")
    assert folded(batch_norm(deconv(X))) == "ConvTranspose"


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_batch_norm_before_a_pointwise_conv(groups):
    assert folded(conv(batch_norm(X), 8, [1, 1], groups)) == "Conv"


def test_a_window_that_a_shift_turns_to_zeros_gives_exactly_the_bias():
    bias = np.zeros(8, np.float32)
    graph = checked(fold_affine, ops.Conv(ops.Window.of([3, 3]))(Sub(1, X), noise(8, 3, 3, 4), bias))
    assert not Interpreter(graph).run([np.ones(X.shape, np.float32)])[0].any()


def test_only_a_scale_folds_where_taps_meet_padding():
    normalised = Mul(Add(X, noise(4)), noise(1, 4))
    assert folded(conv(normalised, 6, [3, 3], pads=SAME)) == "Add Conv"
    assert folded(deconv(normalised)) == "Add ConvTranspose"


def test_large_input_shift_stays_for_precision():
    assert folded(conv(Sub(X, 1e6), 6)) == "Sub Conv"


@pytest.mark.parametrize("factor", [noise(4, 1), noise(2, 1, 1, 6), np.inf], ids=["by column", "by image", "infinite"])
def test_other_factors_stay(factor):
    assert folded(Mul(conv(X, 6), factor)) == "Conv Mul"


def test_conv_with_a_second_user_is_not_repeated():
    y = conv(X, 6)
    assert folded(Mul(y, 2), y) == "Conv Mul"


@pytest.mark.parametrize(
    ("finish", "expected"),
    [(lambda y: Div(y, 9), "Conv Div"), (lambda y: Add(y, 0.1), "Conv Add"), (lambda y: Add(Mul(y, 3), 2), "Conv")],
)
def test_whole_weights_stay_whole(finish, expected):
    """Nine ninths do not add up to 1, so a mask's full windows would no longer compare equal to it."""
    counts = ops.Conv(ops.Window.of([3, 3]))(X, np.ones((2, 3, 3, 4), np.float32), np.zeros(2, np.float32))
    assert folded(finish(counts)) == expected
