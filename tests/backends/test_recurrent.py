"""The recurrent kernels against the interpreter, with every option, on tails and partial ranges."""

from dataclasses import replace

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.backends.cpp import Instance
from nnc.backends.cpu import tiling
from nnc.backends.cpu.recurrent import recurrent_tasks
from nnc.backends.layer import Layer
from nnc.importers.layers import input_projection
from nnc.ir import Graph, constant, placeholder
from tests.support.compiled import assert_compiled_matches
from tests.support.kernel_runner import Case, run_cases
from tests.support.toolchains import builds, toolchain

# All different, so that none can stand in for another.
CLIP = ops.activation_formula(lambda x: ops.clip(x, -0.6, 0.7))
WIDER_CLIP = ops.activation_formula(lambda x: ops.clip(x, -0.9, 1.1))
HARD_SIGMOID = ops.activation_formula(ops.hard_sigmoid)
ELU = ops.activation_formula(ops.elu)


class Layers:
    """Random layers. A method gives the operator and its operands, of which `fed` has those that are not constant."""

    def __init__(self, lanes, seed):
        self.lanes, self.rng, self.fed = lanes, np.random.default_rng(seed), {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def upto(self, most):
        return int(self.rng.integers(1, most + 1))

    def extent(self):
        return self.pick(self.upto(4) + 3, self.lanes * self.upto(3) * 2, self.upto(3 * self.lanes) + 3)

    def array(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def feed(self, array):
        value = placeholder(f"x{len(self.fed)}", array.shape, array.dtype)
        self.fed[value] = array
        return value

    def parameter(self, *shape):
        array = self.array(*shape) / np.float32(shape[1] ** 0.5 if len(shape) == 2 else 1)
        return self.pick(constant, constant, constant, self.feed)(array)

    def operands(self, gates, units, width):
        steps, batch = self.upto(4), self.pick(1, 1, self.upto(4), self.upto(30))
        return {
            "x": self.feed(2 * self.array(steps, batch, gates * units)),
            "hidden": self.feed(self.array(batch, width)),
            "weights": self.parameter(gates * units, width),
            "lengths": self.pick(None, constant(self.rng.integers(steps + 1, size=batch), np.int32)),
            "carry": self.pick(None, constant(self.rng.integers(3, size=(steps, batch)) / 2, np.float32)),
        }

    def rnn(self):
        units = self.extent()
        return ops.Rnn(self.pick(False, True), CLIP), self.operands(1, units, units)

    def gru(self):
        units = self.extent()
        op = ops.Gru(self.pick(False, True), CLIP, linear_before_reset=self.pick(False, True))
        return op, self.operands(3, units, units) | {"bias": self.pick(None, self.parameter(3 * units))}

    def lstm(self):
        gates, units, projects = self.pick("ifco", "iofc", "fco", "ioc"), self.extent(), self.pick(False, True)
        operands = self.operands(len(gates), units, width := self.extent() if projects else units)
        operands["cell"] = self.feed(self.array(operands["hidden"].shape[0], units))
        for names in self.pick((), ("peepholes",)), self.pick((), ("gains", "shifts")):
            operands |= {name: self.parameter(len(gates) * units) for name in names}
        if projects:
            operands["projection"] = self.parameter(width, units)
            operands["projection_bias"] = self.pick(None, self.parameter(width))
        formulas = {"finish": CLIP, "finish_cell": WIDER_CLIP, "gate": HARD_SIGMOID, "squash": ELU}
        formulas |= {"finish_sum": WIDER_CLIP, "before_projection": ELU}
        return ops.Lstm(self.pick(False, True), gates=gates, every_cell=self.pick(False, True), **formulas), operands

    def case(self, family, isa, static):
        op, operands = family()
        node = op.over(**operands)[0].producer
        *_, task = recurrent_tasks(Layer.of(node), node.op, replace(isa, cache_bytes=self.pick(64, 1 << 20)))
        results = node.op.run([self.fed.get(value, value.data) for value in node.inputs])
        expected = np.concatenate([result.reshape(-1) for result in results])

        def joined(pitch):
            kernel = task.kernel(pitch)
            arguments = (kernel.type.arguments[0], kernel.type)
            return replace(kernel, type=Instance("JoinedResults", "tests/support/recurrent_driver.h", arguments))

        single = replace(task, outputs=(placeholder("y", expected.shape),), kernel=joined)
        return Case(single, self.fed, static=static), expected


def sweep(tools, run_time_count, static_count, folder, monkeypatch):
    isa = tools.instruction_set
    layers = Layers(isa.lanes, seed=run_time_count)
    families = layers.rnn, layers.gru, layers.lstm
    cases = [layers.case(family, isa, static=True) for family in families for _ in range(static_count)]
    monkeypatch.setattr(tiling, "candidate_tiles", lambda *_: [(tiling.Tile(2, 2, 1, 2, isa.lanes), 1)])
    cases += [layers.case(family, isa, static=False) for family in (*families, layers.lstm) * run_time_count]
    for (case, expected), actual in zip(cases, run_cases([case for case, _ in cases], tools, folder), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5, err_msg=str(case))


@pytest.mark.parametrize("platform", ["x86-64-v3", "armv7"])
def test_kernels_match_the_interpreter(platform, tmp_path, monkeypatch):
    sweep(toolchain(platform), 40, 0, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "compiler"), builds())
def test_specialised_kernels_match_the_interpreter(platform, compiler, tmp_path, monkeypatch):
    sweep(toolchain(platform, compiler), 100, 4, tmp_path, monkeypatch)


def bidirectional(steps, batch, units=24):
    """Two GRUs side by side, under a third."""
    layers, x = Layers(1, seed=0), placeholder("x", (steps, batch, 8))

    def gru(x, reverse):
        shares = input_projection(x, constant(layers.array(3 * units, x.shape[-1])), None)
        weights = layers.array(3 * units, units) / units**0.5
        return ops.Gru(reverse).over(shares, hidden=layers.array(batch, units), weights=weights)

    _, last = gru(ops.concat([gru(x, reverse)[0] for reverse in (False, True)], 2), False)
    return Graph([x], {"y": last})


def test_whole_graphs_match_the_interpreter_at_any_thread_count(tmp_path):
    layers = Layers(4, seed=1)
    op, operands = layers.lstm()
    lstm = Graph(list(layers.fed), {f"y{k}": result for k, result in enumerate(op.over(**operands))})
    assert_compiled_matches([bidirectional(20, 40), lstm], tmp_path)


def test_the_code_does_not_grow_with_the_steps(tmp_path):
    def lines(steps):
        nnc.compile(bidirectional(steps, 1), tmp_path / str(steps), emit="source")
        return len((tmp_path / str(steps) / "model_network.cpp").read_text().splitlines())

    assert lines(1000) == lines(10)


def test_a_length_out_of_range_fails_the_run(tmp_path):
    x, lengths = placeholder("x", (3, 2, 1)), placeholder("lengths", (2,), np.int32)
    ones = np.ones((2, 1), np.float32)
    _, last = ops.Rnn().over(x, hidden=ones, weights=ones[:1], lengths=lengths)
    with nnc.compile(Graph([x, lengths], {"y": last}), tmp_path).session() as session:
        np.testing.assert_allclose(session.run([np.zeros(x.shape), [0, 1]])[0], [[1], [np.tanh(1)]], 1e-6)
        for wrong in [4, 1], [1, -1]:
            with pytest.raises(nnc.Error, match="sequence length is out of range for 3 steps"):
                session.run([np.zeros(x.shape), wrong])
