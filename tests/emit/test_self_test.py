"""The example program's --self-test."""

import tracemalloc

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.emit.self_test import Sample
from nnc.ir import Graph, placeholder
from tests.support.devices import emulator
from tests.support.faults import break_kernel
from tests.support.models import DIGITS, write_onnx
from tests.support.native import WARNINGS, run
from tests.verification.models import detector

MANY_TYPES = """(float[3,700] x, float16[5] h, int64[4] i, float[0] e) =>
    (float[3,700] y, float16[5] g, int64[4] j, bool[3,700] b, float[3,700] odd, float[0] f) {
  y = Tanh(x)  g = Neg(h)  j = Mul(i, large)  b = Less(x, quarter)  f = Neg(e)
  shifted = Add(x, half)  low = Floor(shifted)  logarithm = Log(low)  zero = Cast<to = 1>(b)  odd = Mul(logarithm, zero)
}"""


@pytest.mark.parametrize(("target", "emit"), [("odroid-xu4", "static"), ("raspberry-pi-4", "shared")])
def test_it_passes_on_a_board(tmp_path, target, emit):
    qemu = emulator(target)
    artifact = nnc.compile(nnc.load(DIGITS / "digits.onnx"), tmp_path, target=target, emit=emit)
    assert "self-test passed" in run(*qemu, artifact.example_program, "--self-test", "-t", 2)


def test_it_stores_every_kind_of_value(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", " ".join(WARNINGS))
    constants = {"half": np.float32(0.5), "quarter": np.float32(0.25)}
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", MANY_TYPES, large=np.int64(2**40 + 1), **constants))
    artifact = nnc.compile(graph, tmp_path / "out", target="scalar", self_test=True)
    stored = (artifact.path / "example/self_test.h").read_text()
    assert "NAN" in stored and "-INFINITY" in stored
    assert "self-test passed" in run(artifact.example_program, "--self-test")


def test_it_catches_a_wrong_kernel(tmp_path, monkeypatch):
    break_kernel(monkeypatch, "conv2")
    artifact = nnc.compile(nnc.load(DIGITS / "digits.onnx"), tmp_path, target="scalar", self_test=True)
    assert "self-test FAILED" in run(artifact.example_program, "--self-test", status=1)


def test_the_host_has_none_by_default(tmp_path):
    assert not nnc.compile(nnc.load(DIGITS / "digits.onnx"), tmp_path, emit="source").manifest["self_test"]


def test_a_model_that_refuses_the_seeded_inputs_gets_none(tmp_path, caplog):
    text = "(int64[64] i) => (float[64] y) { y = Gather(table, i) }"
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", text, table=np.float32([7])))
    assert not nnc.compile(graph, tmp_path / "out", target="odroid-xu4", emit="source").manifest["self_test"]
    assert "no self-test" in caplog.text
    with pytest.raises(nnc.Error, match="no self-test"):
        nnc.compile(graph, tmp_path / "out", emit="source", self_test=True)


def test_a_large_output_is_sampled_in_every_channel():
    sample = Sample.of(np.tile(np.arange(64, dtype=np.float32), (1021, 1)))
    assert len(sample.values) <= 1021
    assert set(map(float, sample.values)) == set(range(64))


def test_it_catches_wrong_scores_beside_large_boxes(tmp_path, monkeypatch):
    break_kernel(monkeypatch, "logits")
    artifact = nnc.compile(detector(tmp_path), tmp_path / "out", target="scalar", self_test=True)
    assert "self-test FAILED" in run(artifact.example_program, "--self-test", status=1)


def test_an_output_without_finite_values_gets_none(tmp_path):
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", "(float[9] x) => (float[9] y) { below = Neg(x) y = Log(below) }"))
    with pytest.raises(nnc.Error, match="'y' has no finite value"):
        nnc.compile(graph, tmp_path / "out", emit="source", self_test=True)


@pytest.mark.parametrize(
    ("height", "width", "has_one"), [(2160, 3840, False), pytest.param(540, 960, True, marks=pytest.mark.slow)]
)
def test_the_default_is_modest(tmp_path, caplog, height, width, has_one):
    y = x = placeholder("x", (1, height, width, 3))
    conv, random = ops.Conv(ops.Window.of((3, 3), pads=[(1, 1)] * 2)), np.random.default_rng(0)
    for channels in 16, 16, 3:
        weights = random.standard_normal((channels, 3, 3, y.shape[-1]), np.float32)
        y = ops.relu(conv(y, weights, np.zeros(channels, np.float32)))
    tracemalloc.start()
    try:
        artifact = nnc.compile(Graph([x], {"y": y}), tmp_path, target="raspberry-pi-4", emit="source")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**29 and (artifact.path / "example/self_test.h").stat().st_size < 2**16
    assert artifact.manifest["self_test"] == has_one == ("--self-test stores one" not in caplog.text)
