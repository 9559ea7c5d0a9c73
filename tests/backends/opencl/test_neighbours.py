"""GPU layers between all that stays on the CPU, in every kind of library, and in several instances at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnc
from tests.support.environment import ROOT
from tests.support.graphs import noise, random_inputs
from tests.support.models import write_onnx
from tests.support.native import run
from tests.support.opencl import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("pocl")]

# What is quantized is an input, so that the GPU's rounding cannot tip an integer.
MODEL = """(float[1,4,6,6] x, int32 steps) => (float[1,4,6,6] y, float[4,2] where, float[4] height) {
    xq = QuantizeLinear(x, scale, zero)
    xf = DequantizeLinear(xq, scale, zero)
    wf = DequantizeLinear(wq, scale, zero)
    integer = Conv(xf, wf)
    iq = QuantizeLinear(integer, scale, zero)
    real = DequantizeLinear(iq, scale, zero)
    first = Conv <pads = [1, 1, 1, 1]> (real, w)
    count = Cast <to = 7> (steps)
    looped = Loop <body = step (int64 k, bool go, float[1,4,6,6] v) => (bool again, float[1,4,6,6] next) {
        again = Identity(go)
        sum = Add(v, first)
        next = Tanh(sum)
    }> (count, yes, x)
    second = Conv <pads = [1, 1, 1, 1]> (looped, w)
    y = Add(second, first)
    heat = Transpose <perm = [0, 2, 3, 1]> (y)
    where, peak = com.example.FindPeaks(heat)
    height = Sigmoid(peak)
}"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    weights = {"w": noise(4, 4, 3, 3) / 6, "wq": np.int8(8 * noise(4, 4, 1, 1))}
    constants = {"scale": np.float32(0.0625), "zero": np.int8(0), "yes": True}
    path = write_onnx(tmp_path_factory.mktemp("neighbours") / "model.onnx", MODEL, **weights, **constants)
    return nnc.load(path, plugins=[ROOT / "examples" / "custom_operator" / "plugin.py"])


def test_instances_start_and_run_at_once(graph, tmp_path):
    artifact = nnc.compile(graph, tmp_path, backend="opencl", weights_mode="file")
    assert 0.5 < artifact.manifest["opencl"]["flops"] / artifact.manifest["opencl"]["total_flops"] < 1

    def instance(seed, device):
        arrays = random_inputs(graph, seed)
        with artifact.session(threads=2, opencl_device=device, cpu_fallback=True) as session:
            assert (session.opencl_device is None) == (device == "none")
            return arrays, [session.run(arrays) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for arrays, runs in pool.map(instance, range(4), [None, None, None, "none"]):
            for results in runs:
                assert_close(results, graph, arrays)


def test_a_static_library_without_optimisations(graph, tmp_path):
    artifact = nnc.compile(graph, tmp_path, backend="opencl", emit="static", optimize="none", self_test=True)
    assert "self-test passed" in run(artifact.example_program, "--self-test")
    assert "on the CPU alone" in run(artifact.example_program, "--self-test", "-f", "-d", "none")
