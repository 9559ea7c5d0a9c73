import numpy as np
import pytest

from nnc import ops
from nnc.ir import Graph, placeholder
from nnc.quantization import PartError, compare_runs


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def measured(exact, rounded, ending=lambda x: x):
    """The arrays hold an output for each sample, and `ending` is how the model makes it."""
    x = placeholder("x", exact.shape[1:], exact.dtype)
    return compare_runs(Graph([x], {"y": ending(x)}), [[a] for a in exact], [[a] for a in rounded])["y"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("axis", [1, 2, 3])
@pytest.mark.parametrize(("extent", "size"), [(2, 1e-3), (7, 0.1), (7, 1e3), (100, 1e-3), (100, 1)])
@pytest.mark.parametrize("offset", [0, 5])
def test_one_slice_is_judged_on_its_own_scale(axis, extent, size, offset):
    exact = normal(16, 3, 4, extent) + offset
    exact[..., 1] *= size
    rounded = exact * (1 + 0.005 * normal(*exact.shape, seed=1))
    rounded[..., 1] = exact[..., 1] * 1.35
    found = measured(np.moveaxis(exact, 3, axis), np.moveaxis(rounded, 3, axis))
    assert found == PartError(pytest.approx(0.35, rel=0.15), f"[{':, ' * (axis - 1)}1]")


@pytest.mark.parametrize("box_size", [1, 600])
@pytest.mark.parametrize("classes", [1, 3, 80])
def test_boxes_do_not_hide_scores(box_size, classes):
    boxes, scores = sigmoid(normal(4, 50, 4)) * box_size, sigmoid(normal(4, 50, classes) - 4)
    found = measured(np.dstack([boxes, scores]), np.dstack([boxes, scores * 0.65]), ops.Sigmoid)
    assert found.error == pytest.approx(0.35) and found.part.startswith("[:, ")


@pytest.mark.parametrize("classes", [2, 21])
def test_the_background_of_a_detectors_softmax_does_not_hide_its_classes(classes):
    is_background, softmax = np.arange(classes) == 0, ops.Softmax(1)
    logits = normal(8, 500, classes) + 6 * is_background
    exact, moved = (np.array([softmax.run([x])[0] for x in each]) for each in (logits, logits + 0.43 * is_background))
    of_classes = np.linalg.norm((moved - exact)[..., 1:]) / np.linalg.norm(exact[..., 1:])
    assert measured(exact, moved, softmax).error == pytest.approx(of_classes, rel=0.1)


def test_one_sample_is_enough_to_tell_units_apart():
    exact = np.array([[1700, -2400, 1.2]])
    assert measured(exact, exact + 0.6) == PartError(pytest.approx(0.5), "[2]")


def test_every_rung_of_a_ladder_of_sizes_counts():
    exact = normal(50, 40) * np.logspace(-4, 4, 40)
    for column in range(40):
        assert measured(exact, exact * np.where(np.arange(40) == column, 1.3, 1)).error > 0.25


@pytest.mark.parametrize("samples", [1, 2, 8, 100])
@pytest.mark.parametrize("classes", [10, 1000])
@pytest.mark.parametrize("variety", [0.1, 1])
def test_logits_and_probabilities_near_zero_are_no_alarm(samples, classes, variety):
    logits = 3 * (normal(classes) + variety * normal(samples, classes))
    logits[:, 0] -= logits[:, 0].mean() * 0.99
    moved = logits + 0.03 * normal(samples, classes, seed=1)
    assert measured(logits, moved).error < 0.05
    assert measured(sigmoid(logits - 8), sigmoid(moved - 8), ops.Sigmoid).error < 0.08
    for op in ops.Softmax(0), ops.Softmax(0, log=True):
        assert measured(*(np.array([op.run([row * 2])[0] for row in x]) for x in (logits, moved)), op).error < 0.1


def test_features_that_seldom_fire_are_no_alarm():
    sums = normal(512) + 0.3 * normal(8, 512)
    moved = sums + 0.01 * normal(8, 512, seed=1)
    assert measured(np.maximum(sums, 0), np.maximum(moved, 0), ops.relu).error < 0.05


def test_labels_count_by_the_share_that_differs():
    assert measured(np.array([[900, 1], [901, 2]]), np.array([[901, 1], [901, 2]])) == PartError(0.25)


def test_what_is_not_finite_must_stay_in_its_place():
    exact = np.array([[1, np.nan, -np.inf]])
    assert measured(exact, exact).error == 0
    assert measured(exact, np.array([[np.nan, np.nan, -np.inf]])).error == np.inf
    assert measured(exact, np.array([[1, np.nan, 0]])).error == np.inf
