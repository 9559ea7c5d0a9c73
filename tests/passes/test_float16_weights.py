"""Float16 weights, from the rounding to the running library."""

import logging
import shutil
import subprocess

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.ir import Graph, constant, placeholder
from nnc.ops.fourier import RealFFT
from nnc.passes.float16_weights import round_weights
from tests.support.models import DIGITS
from tests.support.seeded import RANDOM
from tests.support.toolchains import toolchain

SIZE = Pipeline.of(optimize="size")


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def dense(weights):
    x = placeholder("x", (1, len(weights)))
    return Graph([x], {"y": ops.MatMul()(x, weights)})


def rounded(weights):
    return round_weights(dense(weights)).nodes[0].inputs[1].data


def test_rounding_is_float16s_at_any_magnitude():
    weights = normal(64, 64)
    weights = np.where(abs(weights) < 1e-4, 1 + 2**-11, weights)  # A tie in place of float16's subnormals.
    for exponent in 0, -90, 18:
        scale = np.float32(2.0**exponent)
        np.testing.assert_array_equal(rounded(weights * scale), weights.astype(np.float16).astype(np.float32) * scale)


def test_extremes_and_whole_numbers_stay():
    extremes = np.resize(np.float32([0.5, np.inf, np.nan, np.finfo(np.float32).max, 1e-44, -0.0]), (12, 12))
    counts = np.arange(5000, 5144, dtype=np.float32).reshape(12, 12)
    for weights in extremes, counts:
        assert rounded(weights).tobytes() == weights.tobytes()


def test_the_file_halves_only_under_size(caplog):
    graph = dense(normal(512, 256) * 1e-9)
    with caplog.at_level(logging.WARNING):
        weights = SIZE.lower(graph).weights
    assert weights.stored_size < 0.51 * weights.size and weights.unpacked_size == weights.size
    assert "--disable float16-weights" in caplog.text
    for pipeline in Pipeline.of(), SIZE.without("float16-weights"):
        assert pipeline.lower(graph).weights.unpacked_size == 0


def test_the_library_gets_back_every_bit(tmp_path):
    """Its outputs are its constants, and a table that must not be rounded works on an impulse."""
    spread = rounded(normal(64, 64) * np.exp2(RANDOM.integers(-110, -70, (64, 64))).astype(np.float32))
    odd = np.float32([0.1, -0.0, np.nan, -np.inf, 1e-44, 65504 * 2.0**40, *range(58)])
    stored = {"spread": spread, "odd": odd, "exact": normal(99), "bytes": np.arange(77, dtype=np.uint8)}
    x = placeholder("x", (30,))
    graph = Graph([x], {**{name: constant(array) for name, array in stored.items()}, "spectrum": RealFFT(30)(x)})
    artifact = nnc.compile(graph, tmp_path / "half", optimize="size", weights_mode="file")
    assert artifact.manifest["weights_bytes"] < artifact.manifest["unpacked_weights_bytes"]
    with artifact.session() as session:
        *constants, spectrum = session.run([np.eye(30)[1]])
    assert [array.tobytes() for array in constants] == [array.tobytes() for array in stored.values()]
    np.testing.assert_allclose(spectrum[0], np.cos(2 * np.pi * np.arange(16) / 30), atol=1e-7)

    plain = nnc.compile(graph, tmp_path / "plain", emit="source")
    shutil.copy(plain.path / "model_weights.bin", artifact.path)
    with pytest.raises(nnc.Error, match="another format version"):
        artifact.session()


def test_verify_holds_the_code_to_the_rounded_model_and_measures_the_rounding():
    report = nnc.verify(nnc.load(DIGITS / "digits.onnx"), optimize="size", tolerance=1e-5)
    plain, strict = (comparison.outputs[0] for comparison in report.comparisons[:2])
    assert report.passed and strict.tolerance < 1.1e-5
    assert plain.error > 10 * strict.error and plain.tolerance < plain.error + 2.1e-5


def test_verify_fails_a_model_that_the_rounding_harms():
    cancelling = np.float32([[1.0001], [-1]] * 64)
    report = nnc.verify(dense(cancelling), [np.ones((1, 128))], optimize="size")
    assert [comparison.passed for comparison in report.comparisons] == [False, True]
    assert any("--disable float16-weights" in note for note in report.notes)


@pytest.mark.slow
def test_the_self_test_expects_the_rounded_model(tmp_path):
    emulator = toolchain("armv7").emulator
    weights = np.concatenate([np.float32([[1000.2], [-1000]] * 32), normal(64, 1)])
    x = placeholder("x", (1, 64))
    graph = Graph([x], {"y": ops.MatMul()(ops.reshape(ops.tile(ops.unsqueeze(x, [2]), (1, 1, 2)), (1, 128)), weights)})
    artifact = nnc.compile(graph, tmp_path, optimize="size", target="odroid-xu4", emit="static")
    subprocess.run([*emulator, artifact.example_program, "--self-test"], check=True)
