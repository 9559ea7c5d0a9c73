"""A quotient stays exact wherever something rounds it, also beyond the graph that holds the division."""

import numpy as np
import pytest

from nnc import Interpreter, ops
from nnc.ir import Graph, Variable, placeholder
from nnc.ops import bodies
from nnc.package.circle.selection import optimise
from nnc.passes import run_passes

MULTIPLES = np.arange(200, dtype="f") * 41  # Times 1 / 41, a quarter of them fall just short.
X, HELD, TAKEN = placeholder("x", MULTIPLES.shape), placeholder("held", MULTIPLES.shape), placeholder("taken", (), bool)


def divide(x):
    return ops.Div(x, 41)


def in_a_branch(x, compute):
    inner = bodies.stand_in(x)
    return bodies.branch(TAKEN, {inner: x}, [compute(inner)], [ops.Neg(inner)])[0]


def rounded_by_the_next_step():
    quotient, whole = bodies.stand_in(X), bodies.stand_in(X)
    carried = [bodies.Carried(X, quotient, divide(quotient)), bodies.Carried(X, whole, ops.Floor(quotient))]
    return bodies.loop(2, carried, {}, [])[1]


def counted(x):
    return ops.reshape(ops.MatMul()(ops.reshape(x, (-1, 1)), np.ones((1, 1), "f")), x.shape)


CASES = {
    "through a count": (ops.Floor(counted(divide(X))), []),
    "into a branch": (in_a_branch(divide(X), ops.Floor), []),
    "out of a branch": (ops.Floor(in_a_branch(X, divide)), []),
    "out of two": (ops.Floor(in_a_branch(X, lambda x: ops.Abs(in_a_branch(x, divide)))), []),
    "next step": (rounded_by_the_next_step(), []),
    "next run": (ops.Floor(HELD), [Variable(HELD, divide(X), np.zeros_like(MULTIPLES))]),
}


@pytest.mark.parametrize("passes", [run_passes, optimise])
@pytest.mark.parametrize(("result", "state"), CASES.values(), ids=CASES)
def test_whole_quotients_survive(passes, result, state):
    interpreter = Interpreter(passes(Graph([X, TAKEN], {"y": result}, state=state)))
    _, (second,) = (interpreter.run([MULTIPLES, np.array(True)]) for _ in range(2))
    np.testing.assert_array_equal(second, np.arange(200))
