import math
import statistics

import numpy as np
import pytest

from nnc import ops
from tests.support.graphs import noise

X = noise(3, 4)
ROWS = X.tolist()


@pytest.mark.parametrize(
    ("reduction", "function"),
    [("sum", sum), ("mean", statistics.mean), ("product", math.prod), ("max", max), ("min", min)],
)
def test_reduce(reduction, function):
    np.testing.assert_allclose(ops.Reduce(reduction, (1,))(X).data, [[function(row)] for row in ROWS], atol=1e-6)


def test_arg_reduce_breaks_ties_as_told():
    x = np.array([1, 5, 5, 1])
    assert [ops.ArgReduce(0, how, last)(x).data.item() for how in ("max", "min") for last in (False, True)] == [
        1,
        2,
        0,
        3,
    ]


def test_softmax_does_not_overflow():
    expected = [[math.exp(x) / sum(map(math.exp, row)) for x in row] for row in ROWS]
    shifted = X.astype(np.float64) + 1000
    np.testing.assert_allclose(ops.Softmax(1)(shifted).data, expected)
    np.testing.assert_allclose(ops.Softmax(1, log=True)(shifted).data, np.log(expected))


def test_normalize():
    expected = [[(x - statistics.mean(row)) / math.sqrt(statistics.pvariance(row) + 0.1) for x in row] for row in ROWS]
    np.testing.assert_allclose(ops.Normalize((1,), 0.1)(X).data, expected, atol=1e-6)
