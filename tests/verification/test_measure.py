from math import inf, nan

import numpy as np
import pytest

from nnc.verification.trial import difference, on_own_scale


@pytest.mark.parametrize(
    ("got", "reference", "error"),
    [
        ([1.0, -8.0], [2.0, -8.0], 1 / 8),
        ([nan, inf, -inf, 3.0], [nan, inf, -inf, 4.0], 1 / 4),
        ([nan, 1.0], [1.0, 1.0], inf),
        ([1.0, 1.0], [nan, 1.0], inf),
        ([inf], [-inf], inf),
        ([1e38], [inf], inf),
        ([1e-9], [0.0], inf),
        ([0.0], [-0.0], 0),
        ([], [], 0),
        (1.0, 2.0, 0.5),
        ([[1.0]], [1.0], inf),
        ([1], [1.0], inf),
        ([True, False], [True, True], 1),
    ],
)
def test_the_error_is_relative_to_the_largest_finite_value(got, reference, error):
    found = difference("y", np.asarray(got), np.asarray(reference), 1e-3)
    assert (found.error, found.passed) == (error, error == 0)


def test_integers_must_be_equal():
    assert not difference("y", np.int64([2**62]), np.int64([2**62 + 1]), 1e-3).passed


def test_the_detail_shows_the_worst_element():
    assert difference("y", np.float32([[1, 2.5]]), np.float32([[1.1, 2]]), 0).detail == "2.5, not 2.0, at [0, 1]"


@pytest.mark.parametrize(("reach", "passed"), [(0, False), (1e-5, False), (0.02, True)])
def test_an_element_is_judged_by_its_own_size_and_its_reach(reach, passed):
    got, reference = np.float32([1e6 + 64, 0.51]), np.float32([1e6, 0.5])
    overall = difference("y", got, reference, 1e-3)
    found = on_own_scale(overall, got, reference, 1e-3, np.float32([0, reach]))
    assert overall.passed and found.passed == passed and (passed or found.detail == "0.51, not 0.5, at [1]")
