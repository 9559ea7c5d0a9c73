"""The sliding-window operators, against loops over single elements."""

import numpy as np
import pytest

from nnc import ops
from nnc.errors import InvalidModel
from tests.support.graphs import noise, tensor

WINDOW = ops.Window.of([3, 2], strides=[2, 1], dilations=[1, 2], pads=[(1, 2), (0, 1)])
X = noise(2, 5, 4, 4)


def reached(row, column):
    """Each tap of WINDOW at one position, with the place that it meets."""
    return [((i, j), (2 * row + i - 1, column + 2 * j)) for i in range(3) for j in range(2)]


def inside(place, array):
    return 0 <= place[0] < array.shape[1] and 0 <= place[1] < array.shape[2]


def channel_pairs(weights, groups):
    for output, k in np.ndindex(len(weights), weights.shape[-1]):
        yield output, k, output // (len(weights) // groups) * weights.shape[-1] + k


@pytest.mark.parametrize(("outputs", "groups"), [(3, 1), (6, 2), (4, 4), (8, 4)])
def test_convolutions(outputs, groups):
    weights, bias = noise(outputs, 3, 2, 4 // groups), noise(outputs)
    gathered, scattered = np.zeros((2, 3, 3, outputs)) + bias, np.zeros((2, 9, 5, outputs)) + bias
    for output, k, channel in channel_pairs(weights, groups):
        for position in np.ndindex(5, 4):
            for tap, place in reached(*position):
                if inside(position, gathered) and inside(place, X):
                    gathered[:, *position, output] += X[:, *place, channel] * weights[output, *tap, k]
                if inside(place, scattered):
                    scattered[:, *place, output] += X[:, *position, channel] * weights[output, *tap, k]
    np.testing.assert_allclose(ops.Conv(WINDOW, groups)(X, weights, bias).data, gathered, atol=1e-5)
    np.testing.assert_allclose(ops.ConvTranspose(WINDOW, groups, (1, 0))(X, weights, bias).data, scattered, atol=1e-5)


def test_pooling():
    pools = ops.MaxPool(WINDOW), ops.AveragePool(WINDOW), ops.AveragePool(WINDOW, WINDOW.pads)
    results = np.stack([pool(X).data for pool in pools])
    assert results.shape == (3, 2, 3, 3, 4)
    for position in np.ndindex(3, 3):
        met = np.array([X[:, *place] for _, place in reached(*position) if inside(place, X)])
        np.testing.assert_allclose(results[:, :, *position], [met.max(0), met.mean(0), met.sum(0) / 6], atol=1e-6)


def test_same_padding():
    window = ops.Window.of([3, 4], [2, 1])
    assert window.same_padded([6, 5]).pads == ((0, 1), (1, 2))
    assert window.same_padded([6, 5], extra_before=True).pads == ((1, 0), (2, 1))


def test_misfits_are_refused():
    with pytest.raises(InvalidModel, match="larger than its input"):
        ops.MaxPool(ops.Window.of([6, 1]))(X)
    with pytest.raises(InvalidModel, match="do not fit 4 input channels"):
        ops.Conv(WINDOW)(X, noise(2, 3, 2, 3), noise(2))
    with pytest.raises(InvalidModel, match="crops more than there is"):
        ops.pad(tensor(3), [(-4, 2)])


def test_a_transposed_convolution_computes_only_what_its_pads_leave():
    x, weights, far = noise(1, 3, 3, 2), noise(1, 2, 2, 2), 2**31 - 1
    window = ops.Window.of([2, 2], strides=[far, far], pads=[(far - 1, far), (2 * far, 0)])
    expected = np.zeros((1, 3, 2, 1))
    expected[0, 1:, :, 0] = weights[0] @ x[0, 1, 2]
    np.testing.assert_allclose(ops.ConvTranspose(window)(x, weights, np.float32([0])).data, expected, atol=1e-6)
