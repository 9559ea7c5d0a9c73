"""Packages of the corpus and of ONNX's operator tests on the interpreter, and of big nets in onert."""

import json
import zipfile

import numpy as np
import pytest

import nnc
from benchmarks.onnx_suite import judge
from nnc.passes.quantized import is_quantized
from tests.importers.onnx import test_node_suite as node_suite
from tests.support.environment import TEST_DATA, package, shared
from tests.support.graphs import random_inputs
from tests.support.packages import Packaged
from tests.test_big_nets import standard_net
from tests.test_corpus import needs_tensorflow

QUICK = {"onnx/mnist_8", "caffe/mtcnn_pnet", "tflite/mlperf_kws_int8", "tflite/tflm_mnist_lstm_int8"}
CASES = sorted(QUICK | {"/".join(path.parts[-3:-1]) for path in TEST_DATA.glob("corpus/*/*/case.json")})


@pytest.mark.parametrize("name", [pytest.param(c, marks=() if c in QUICK else pytest.mark.slow) for c in CASES])
def test_corpus(name, tmp_path):
    folder = shared(f"corpus/{name}")
    if needs_tensorflow(name):
        package("tensorflow", "'.[tensorflow]'")
    case = json.loads((folder / "case.json").read_text())
    boundary = {key: case[key] for key in ("input_shapes", "constants", "inputs", "outputs")}
    graph = nnc.load(folder / case["model"], weights=case["weights"] and folder / case["weights"], **boundary)
    original, packaged = nnc.Interpreter(graph), nnc.Interpreter(Packaged(graph, tmp_path).graph)
    with np.load(folder / "io.npz") as file:
        recorded = {key: array if case.get("steps", 1) > 1 else array[None] for key, array in file.items()}
    for step in range(case.get("steps", 1)):
        arrays = [recorded[f"input_{k}"][step] for k in range(len(graph.inputs))]
        outputs = packaged.run(arrays)
        for k, (got, atol) in enumerate(zip(outputs, case["atol"], strict=True)):
            is_near = np.isclose(got.astype(float), recorded[f"output_{k}"][step], rtol=0, atol=atol, equal_nan=True)
            assert np.mean(~is_near) <= case.get("max_mismatch_fraction", 0)
        if is_quantized(graph):
            np.testing.assert_equal(outputs, original.run(arrays))


@pytest.mark.slow
def test_onnx_node_suite_is_right_or_refused(tmp_path):
    def run(case):
        graph, arrays = node_suite.load(case, tmp_path)
        return nnc.Interpreter(nnc.load(nnc.write_package(graph, tmp_path / "package"))).run(arrays)

    verdicts = {case.name: judge(case, run) for case in node_suite.standard_cases()}
    assert node_suite.count_passes(verdicts) >= 1150


@pytest.mark.slow
@pytest.mark.parametrize("source", ["onnx", "tflite"])
@pytest.mark.parametrize("name", ["mobilenet_v1", "inception_v3"])
def test_onert_runs_the_unzipped_package(name, source, tmp_path):
    onert = package("onert", "onert==0.1.0")
    graph = standard_net(name, source).load()
    with zipfile.ZipFile(nnc.write_package(graph, tmp_path / "net.nnpackage")) as archive:
        archive.extractall(tmp_path / "net")
    arrays = random_inputs(graph)
    (got,), (wanted,) = (
        onert.infer.session(str(tmp_path / "net"), "cpu").infer(arrays),
        nnc.Interpreter(graph).run(arrays),
    )
    print(f"{name} from {source}: {np.abs(got - wanted).max() / np.abs(wanted).max():.1e}")
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(), strict=True)
