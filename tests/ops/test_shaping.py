import numpy as np
import pytest

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Size, constant, placeholder
from tests.support.graphs import noise

X = constant([1, 2, 3], np.float32)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (ops.pad(X, [(2, -1)], fill=9), [9, 9, 1, 2]),
        (ops.pad(X, [(2, 1)], "reflect"), [3, 2, 1, 2, 3, 2]),
        (ops.slice_axes(X, {-1: slice(None, None, -2)}), [3, 1]),
        (ops.tile(X, [2]), [1, 2, 3, 1, 2, 3]),
        (ops.Gather(0)(X, np.array([[-1], [0]])), [[3], [1]]),
        (ops.resize(X, {0: ops.Taps.linear(np.array([-1, 0.25, 1.5, 4]))}), [1, 1.25, 2.5, 3]),
    ],
)
def test_moves(result, expected):
    assert result.data.tolist() == expected


def test_depth_to_space_and_back():
    x = noise(1, 2, 2, 12)
    woven = ops.depth_to_space(constant(x), (2, 3))
    for row, column, channel in np.ndindex(4, 6, 2):
        assert (
            woven.data[0, row, column, channel] == x[0, row // 2, column // 3, (row % 2 * 3 + column % 3) * 2 + channel]
        )
    np.testing.assert_array_equal(ops.space_to_depth(woven, (2, 3)).data, x)


def test_an_extent_that_is_1_at_some_sizes_is_not_stretched():
    n = Size("n", 1, 2).extent
    with pytest.raises(Unsupported, match="never stretched"):
        ops.Add(placeholder("a", (n,)), placeholder("b", (n - 1,)))
