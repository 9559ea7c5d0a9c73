import math

import numpy as np
import pytest

from benchmarks.accuracy import nnc_limit, relative_error


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([[1, -4.5]], [[1, -4]], 0.125),
        ([[100], [1.5]], [[100], [1]], 0.5),  # A large output does not hide a small one's error.
        ([[0, math.nan, math.inf]], [[0, math.nan, math.inf]], 0),
        ([[2.5, math.inf]], [[2, math.inf]], 0.25),
        ([[1, math.nan]], [[1, 2]], math.inf),
        ([[1]], [[0]], math.inf),
        ([[1, 1]], [[1]], math.inf),
        ([[1], [1]], [[1]], math.inf),
    ],
)
def test_relative_error(got, want, error):
    assert relative_error(list(map(np.array, got)), list(map(np.array, want))) == error


def test_direct_kernels_have_the_stricter_limit():
    assert (nnc_limit([]), nnc_limit(["winograd"])) == (2e-4, 1e-4)
