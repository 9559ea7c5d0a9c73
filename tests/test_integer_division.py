"""An integer division by zero fails the run, wherever the model runs it and nowhere else."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.errors import InvalidModel
from nnc.ir import Graph, Variable, placeholder
from nnc.passes import run_passes
from tests.support.nnfw import Refused, Session
from tests.support.onnx_models import load, parse

LOWEST = -(2**31)
# Each input guards one way to fail. The loop and the branch hold divisions that no step and no operand changes.
MODEL = """
g (int32[2,3] x, int32[3] a, int32[2,1] b, int32[3] e, float[1] f, bool go, int64 steps, int32[3] d)
  => (int32[2,3] y, int32[2,3] chosen, int32[2,3] last) <int32 zero = {0}, int32 one = {1}> {
    [quotient] q = Div(x, a)
    [remainder] r = Mod(x, b)
    [power] p = Pow(x, e)
    [root] s = Pow(x, f)
    qr = Add(q, r)
    ps = Add(p, s)
    y = Add(qr, ps)
    chosen = If(go) <then_branch = t () => (int32[2,3] u) {
        [constants] c = Div(one, zero)
        u = Add(x, c)
    }, else_branch = e () => (int32[2,3] v) { v = Identity(x) }>
    last = Loop(steps, , x) <body = b (int64 i, bool on, int32[2,3] total) => (bool still, int32[2,3] next) {
        still = Identity(on)
        [invariant] share = Div(x, d)
        next = Add(total, share)
    }>
}"""
VALID = {
    "x": np.int32([[7, -7, 0], [LOWEST, 1, 2]]),
    "a": np.int32([-1, 2, 3]),
    "b": np.int32([[4], [-1]]),
    "e": np.int32([0, -1, 2]),
    "f": np.float32([0]),
    "go": np.False_,
    "steps": np.int64(0),
    "d": np.int32([1, 0, 1]),
}
EXPECTED = [[[-2, -1, 1], [LOWEST + 2, 2, 5]], VALID["x"], VALID["x"]]
INVALID = {
    "quotient": {"a": np.int32([1, 1, 0])},
    "remainder": {"b": np.int32([[1], [0]])},
    "power": {"e": np.int32([1, 1, -1])},
    "root": {"f": np.float32([-1])},
    "constants": {"go": np.True_},
    "invariant": {"steps": np.int64(1)},
}


def assert_fails_only_where_it_divides(runner, names_layers=True):
    for layer, change in INVALID.items():
        with pytest.raises((nnc.Error, Refused), match=f"{layer}': an integer" if names_layers else "an integer"):
            runner.run(list((VALID | change).values()))
        np.testing.assert_array_equal(runner.run(list(VALID.values())), EXPECTED)


@pytest.fixture
def graph(tmp_path):
    return load(parse(MODEL), tmp_path)


def test_in_the_interpreter(graph):
    assert_fails_only_where_it_divides(nnc.Interpreter(graph))


@pytest.mark.parametrize("optimize", ["speed", "none"])
def test_in_generated_code(graph, optimize, tmp_path):
    with nnc.compile(graph, tmp_path / "out", optimize=optimize).session(threads=2) as session:
        assert_fails_only_where_it_divides(session)


def test_in_a_package(graph, nnfw, tmp_path):
    path = nnc.write_package(graph, tmp_path / "package")
    assert_fails_only_where_it_divides(nnc.Interpreter(nnc.load(path)), names_layers=False)
    assert_fails_only_where_it_divides(Session(nnfw, path), names_layers=False)


def test_beside_the_gpu_a_failed_run_keeps_the_state(pocl, tmp_path):
    x, total = placeholder("x", (4,)), placeholder("total", (4,))
    following = ops.Add(total, x)
    share = ops.Div(60, ops.Cast(np.int32)(following), name="share")
    graph = Graph(
        [x], {"y": ops.Neg(ops.Cast(np.float32)(share))}, state=[Variable(total, following, np.ones(4, "f4"))]
    )
    with nnc.compile(graph, tmp_path, backend="opencl").session() as session:
        for runner in session, nnc.Interpreter(graph):
            with pytest.raises(nnc.Error, match="'share': an integer is divided by zero"):
                runner.run([np.float32([1, 1, -1, 1])])
            np.testing.assert_array_equal(runner.run([np.float32([1, 2, 3, 4])]), [[-30, -20, -15, -12]])


@pytest.mark.parametrize("layer", ["Div(x, zero)", "Mod(x, zero)", "Div(minus, zero)", "Pow(zero, minus)"])
def test_a_constant_zero_that_every_run_meets_is_refused(layer, tmp_path):
    text = f"g (int32[2] x) => (int32[2] y) <int32[2] zero = {{1, 0}}, int32 minus = {{-1}}> {{ [bad] y = {layer} }}"
    with pytest.raises(InvalidModel, match=r"layer 'bad': an integer .* whatever the inputs"):
        load(parse(text), tmp_path)


def test_what_may_fail_ahead_of_a_loop_stays_there(tmp_path):
    text = """g (int32[3] x, int32[3] d, int64 steps) => (int32[3] last) {
        [ahead] share = Div(x, d)
        last = Loop(steps, , x) <body = b (int64 i, bool on, int32[3] total) => (bool still, int32[3] next) {
            still = Identity(on)
            next = Add(total, share)
        }>
    }"""
    graph = load(parse(text), tmp_path)
    for each in graph, run_passes(graph):
        assert "ahead" in [node.name for node in each.nodes]
