"""The launches that the runtime writes for OpenCL, under Oclgrind, which sees stray accesses and races."""

from functools import partial

import numpy as np
import pytest

import nnc
from tests.backends.opencl.test_kernels import tensors, windows
from tests.importers.tflite.cases import ALL_CASES, case
from tests.importers.tflite.writer import Writer, floats, weights
from tests.support.compiled import merged
from tests.support.environment import ROOT
from tests.support.graphs import graph_of, random_graph, random_inputs
from tests.support.nnfw import Session
from tests.support.opencl import assert_close, under_oclgrind
from tests.support.placement import placement, run_apart

UNARY = "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"
UNARY += " ROUND RSQRT SIGN SIN SQRT SQUARE TANH"
BINARY = "ADD ATAN2 DIV FLOOR_MOD MAXIMUM MINIMUM MUL POW PRELU SQUARED_DIFFERENCE SUB"
LAYERS = "AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOG_SOFTMAX MAX_POOL_2D MEAN"
LAYERS += " REDUCE_MAX REDUCE_MIN REDUCE_PROD RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SOFTMAX SUM"
MOVES = "CONCATENATION PAD PADV2 SLICE TRANSPOSE"
KINDS = f"{UNARY} {BINARY} {LAYERS} {MOVES}".split()
# A move stays on the CPU unless it is pinned, or next to arithmetic.
ALL_ON_OPENCL = {"BACKENDS": "opencl"} | {f"OP_BACKEND_{kind}": "opencl" for kind in MOVES.split()}


@pytest.fixture
def grind(device_runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("NNC_LOG_LEVEL", "2")
    monkeypatch.setenv("NNC_OPENCL_CACHE", "")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    launch = partial(under_oclgrind, log=tmp_path / "oclgrind.log", largest_group=64)
    return partial(run_apart, launch, tmp_path, device_runtime, **ALL_ON_OPENCL)


def further_cases():
    strides = {"strideH": 1, "strideW": 2}
    yield case("CONV_2D", floats(1, 3, 4, 64, low=-0.1, high=0.1), weights(8, 2, 1, 64), weights(8), **strides)
    yield case("CONV_2D", floats(2, 3, 4, 10), weights(12, 2, 2, 5), weights(12), **strides)
    yield case("DEPTHWISE_CONV_2D", floats(1, 4, 5, 3), weights(1, 2, 3, 15), weights(15), depthMultiplier=5, **strides)
    yield case("CONCATENATION", floats(2, 3), weights(2, 8), floats(2, 1), axis=-1, fusedActivationFunction=3)
    yield case("DIV", weights(2, 1, 8), floats(3, 1, low=1), fusedActivationFunction=2)
    yield case("SOFTMAX", floats(2, 301), beta=1)
    yield case("MEAN", floats(2, 1, 70, 6), np.int64([-2, 1]))
    yield case("PAD", floats(2, 3, 4, 3), np.int64([[1, 0], [0, 2], [2, 1], [0, 0]]))


def test_each_operator_with_a_kernel_agrees_with_the_cpu(grind, nnfw, tmp_path):
    writer = Writer()
    for kind, operands, options in (*ALL_CASES, *further_cases()):
        if kind in KINDS and options.get("result", np.float32) == np.float32:
            writer.apply(kind, *operands, **options)
    model = writer.save(tmp_path)
    results, log = grind(model, writer.arrays)
    assert {kind for backend, kind, _ in placement(log) if backend == "opencl"} >= set(KINDS), log
    expected = Session(nnfw, model, REFERENCE_KERNELS=1).run(writer.arrays)
    for (_, kind, name), got, wanted in zip(placement(log), results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=2e-5, err_msg=f"{kind} {name}", strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["compiler's cases", "random"])
def test_packaged_graphs_agree_with_the_interpreter(source, grind, tmp_path):
    graphs = map(random_graph, range(20)) if source == "random" else map(graph_of, (*windows(), *tensors()))
    graph = merged(list(graphs))
    arrays = random_inputs(graph)
    results, log = grind(nnc.write_package(graph, tmp_path / "package"), arrays)
    assert_close(results, graph, arrays)
    backends = [backend for backend, _, _ in placement(log)]
    assert backends.count("opencl") > 2 * backends.count("cpu") > 0
