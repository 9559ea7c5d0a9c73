"""The example program's --self-test."""

import numpy as np
import pytest

import nnc
from nnc.emit.self_test import Sample
from tests.support.devices import emulator
from tests.support.faults import break_kernel
from tests.support.models import DIGITS, write_onnx
from tests.support.native import WARNINGS, run

MANY_TYPES = """(float[3,700] x, float16[5] h, int64[4] i, float[0] e) =>
    (float[3,700] y, float16[5] g, int64[4] j, bool[3,700] b, float[3,700] odd, float[0] f) {
  y = Tanh(x)  g = Neg(h)  j = Mul(i, large)  b = Less(x, half)  f = Neg(e)
  low = Floor(x)  logarithm = Log(low)  zero = Cast<to = 1>(b)  odd = Mul(logarithm, zero)
}"""


@pytest.mark.parametrize(("target", "emit"), [("odroid-xu4", "static"), ("raspberry-pi-4", "shared")])
def test_it_passes_on_a_board(tmp_path, target, emit):
    qemu = emulator(target)
    artifact = nnc.compile(nnc.load(DIGITS / "digits.onnx"), tmp_path, target=target, emit=emit)
    assert "self-test passed" in run(*qemu, artifact.example_program, "--self-test", "-t", 2)


def test_it_stores_every_kind_of_value(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", " ".join(WARNINGS))
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", MANY_TYPES, large=np.int64(2**40 + 1), half=np.float32(0.5)))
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
