import math

import numpy as np
import pytest

from nnc import ops
from nnc.errors import InvalidModel
from nnc.ir import constant

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("op", "dtype", "operands", "expected"),
    [
        (ops.Div, "i4", ([7, -7, -(2**31)], [2, 2, -1]), [3, -3, -(2**31)]),
        (ops.FloorMod, "i4", ([-7, 7], [3, -3]), [2, -2]),
        (ops.TruncMod, "i4", ([-7, 7], [3, -3]), [-1, 1]),
        (ops.Pow, "i4", ([2, -1, 3], [-1, -3, 2]), [0, -1, 9]),
        (ops.Max, "f4", ([NAN, 1], [1, NAN]), [NAN, NAN]),
        (ops.Round, "f4", ([0.5, 1.5, -2.5],), [0, 2, -2]),
        (ops.Sigmoid, "f4", ([-INF, -200, 0, 200],), [0, 0, 0.5, 1]),
        (ops.Cast("i1"), "f4", ([NAN, INF, -300, -1.9],), [0, 127, -128, -1]),
        (ops.Cast("u1"), "i4", ([-1, 256],), [255, 0]),
    ],
)
def test_corner_cases(op, dtype, operands, expected):
    np.testing.assert_array_equal(op(*(constant(x, dtype) for x in operands)).data, expected)


@pytest.mark.parametrize(
    ("activation", "definition"),
    [
        (ops.hard_swish, lambda x: x * min(max(x + 3, 0), 6) / 6),
        (ops.swish, lambda x: x / (1 + math.exp(-x))),
        (ops.elu, lambda x: x if x > 0 else math.exp(x) - 1),
        (ops.softplus, lambda x: math.log(1 + math.exp(x))),
        (ops.gelu, lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    ],
)
def test_activations(activation, definition):
    points = [-100, -4, -0.5, 0, 1, 4, 100]
    np.testing.assert_allclose(activation(constant(points, "f4")).data, list(map(definition, points)), atol=1e-6)


def test_nothing_converts_implicitly():
    with pytest.raises(InvalidModel, match="differ in type"):
        ops.Add(constant(1, "f4"), constant(1, "i4"))
    with pytest.raises(InvalidModel, match="do not broadcast"):
        ops.Add(np.zeros(2), np.zeros(3))


def test_the_approximate_gelu_keeps_its_precision_far_below_zero():
    x = np.float64([-4, -5, -6])
    exact = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    np.testing.assert_allclose(ops.gelu(constant(x, np.float32), approximate=True).data, exact, rtol=1e-4)
