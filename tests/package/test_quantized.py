"""A quantized model comes back from its package with the same bits, whoever quantized it."""

import numpy as np
import pytest

import nnc
from tests.support.graphs import noise
from tests.support.models import write_onnx
from tests.support.onnx_quantizer import quantize_statically
from tests.support.packages import Packaged

NET = """(float[1,4,12,12] x) => (float[1,5] y, float[1,8,6,6] map) {
    c = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(c)  d = Conv<group=4, pads=[1,1,1,1]>(r, v)  s = Add(d, r)
    p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(s)
    q = Conv<strides=[2,2], pads=[1,1,1,1]>(s, w, b)  map = Concat<axis=1>(p, q)
    a = GlobalAveragePool(map)  f = Flatten(a)  y = Gemm(f, m, n) }"""
SAMPLES = [noise(1, 4, 12, 12) for _ in range(4)]


@pytest.fixture
def model(tmp_path):
    weights = {"w": noise(4, 4, 3, 3), "b": noise(4), "v": noise(4, 1, 3, 3), "m": noise(8, 5), "n": noise(5)}
    return write_onnx(tmp_path / "float.onnx", NET, **weights)


def check(graph, folder):
    """Returns how many tensors are dequantized. LiteRT rounds otherwise, by a few of an output's steps."""
    packaged = Packaged(graph, folder)
    for x in SAMPLES:
        for got, wanted in zip(packaged.run([x]), nnc.Interpreter(graph).run([x]), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
    for got, wanted in zip(packaged.run_litert(SAMPLES[:1]), packaged.run(SAMPLES[:1]), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=0.03 * np.ptp(wanted))
    return packaged.operators.count("DEQUANTIZE")


def test_quantized_by_nnc(model, tmp_path):
    # The two outputs, and the weights of the last layer, whose result nnc does not round.
    assert check(nnc.quantize(nnc.load(model), SAMPLES).graph, tmp_path) == 3


@pytest.mark.parametrize("form", ["QDQ", pytest.param("QOperator", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("activations", "per_channel"), [("QInt8", True), ("QUInt8", False), ("QUInt8", True)])
def test_quantized_by_onnx_runtime(model, form, activations, per_channel, tmp_path):
    feeds = [{"x": x} for x in SAMPLES]
    path = quantize_statically(model, tmp_path / "q.onnx", feeds, form, activations, per_channel=per_channel)
    dequantized = check(nnc.load(path), tmp_path)
    if (activations, per_channel) != ("QUInt8", True):  # Circle's uint8 layers have one scale.
        assert dequantized == 2
