"""The Cook-Toom construction, from which every Winograd variant comes.

A correlation of `taps` weights that gives `outputs` results is the transpose of a polynomial product, so it can be
done by evaluating at outputs + taps - 1 points, multiplying once at each, and interpolating:

    y == from_points @ ((weights_to_points @ w) * (to_points @ x))
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from nnc.ir import Array

# The magnitudes p of the points ±p, by the number of such pairs. Spread evenly around 1, on a logarithmic scale, they
# lose far less to rounding than the customary small integers.
_MAGNITUDES = {
    0: (),
    1: (1,),
    2: (0.7071067811865476, 1.4142135623730951),
    3: (1, 0.5, 2),
    4: (0.8, 1.25, 0.4, 2.5),
    5: (1, 0.7, 1 / 0.7, 0.36, 1 / 0.36),
}
MOST_POINTS = 2 * max(_MAGNITUDES) + 2


@dataclass(frozen=True, eq=False)
class Transform:
    """F(outputs, taps). The points are the pairs +p, -p; then 0, if their number is even; then infinity."""

    to_points: Array
    weights_to_points: Array
    from_points: Array

    @property
    def points(self) -> int:
        return len(self.to_points)

    @property
    def outputs(self) -> int:
        return len(self.from_points)

    @property
    def pairs(self) -> int:
        return (self.points - 1) // 2

    @cached_property
    def error_growth(self) -> float:
        """How many times the direct method's rounding error to expect in the worst output, on random data."""
        variance = np.square(self.to_points).sum(axis=1) * np.square(self.weights_to_points).mean(axis=1)
        return float(np.sqrt((np.square(self.from_points) @ variance).max()))

    @cached_property
    def operations(self) -> tuple[int, int]:
        """Roughly the vector instructions of `to_points` and of `from_points`, which share work within a pair."""
        forward = np.count_nonzero(self.to_points[: 2 * self.pairs : 2]) + np.count_nonzero(
            self.to_points[2 * self.pairs :]
        )
        return int(forward), 2 * self.pairs + self.outputs * self.pairs


@cache
def cook_toom(outputs: int, taps: int) -> Transform:
    count = outputs + taps - 1
    finite = [sign * p for p in _MAGNITUDES[(count - 1) // 2] for sign in (1.0, -1.0)] + [0.0] * (count % 2 == 0)

    def powers(length: int) -> Array:
        return np.vstack([np.vander(finite, length, increasing=True), np.eye(length)[-1]])

    # Row i is the polynomial that vanishes at every finite point but the i-th; the last row vanishes at them all.
    to_points = np.zeros((count, count))
    for i in range(count):
        coefficients = polyfromroots(finite[:i] + finite[i + 1 :])
        to_points[i, : len(coefficients)] = np.where(np.abs(coefficients) < 1e-12, 0, coefficients)
    for i in range(0, (count - 1) // 2 * 2, 2):
        to_points[i + 1] = to_points[i] * (-1.0) ** np.arange(count)  # The same polynomial, up to its sign.
    at_own_point = (to_points * powers(count)).sum(axis=1)
    return Transform(to_points, powers(taps) / at_own_point[:, None], powers(outputs).T)
