"""Packages of the corpus and of ONNX's operator tests on the interpreter, and of big nets in onert."""

import zipfile

import numpy as np
import pytest

import nnc
from benchmarks.nets import DEFAULT_FOLDER, frozen_graph_file
from benchmarks.onnx_suite import judge
from nnc.passes.quantized import is_quantized
from tests.importers.onnx import test_node_suite as node_suite
from tests.support import corpus
from tests.support.environment import package
from tests.support.graphs import random_inputs
from tests.support.packages import Packaged
from tests.test_big_nets import standard_net

QUICK = {"onnx/mnist_8", "caffe/mtcnn_pnet", "tflite/mlperf_kws_int8", "tflite/tflm_mnist_lstm_int8"}


@pytest.mark.parametrize("name", corpus.in_tiers(QUICK, corpus.names()))
def test_corpus(name, tmp_path):
    recording = corpus.Recording(name)
    graph = recording.load()
    results = recording.check(nnc.Interpreter(Packaged(graph, tmp_path).graph))
    if is_quantized(graph):
        np.testing.assert_equal(results, recording.check(nnc.Interpreter(graph)))


@pytest.mark.slow
def test_onnx_node_suite_is_right_or_refused(tmp_path):
    def run(case):
        graph, arrays = node_suite.load(case, tmp_path)
        return nnc.Interpreter(nnc.load(nnc.write_package(graph, tmp_path / "package"))).run(arrays)

    verdicts = {case.name: judge(case, run) for case in node_suite.standard_cases()}
    assert node_suite.count_passes(verdicts) >= 1150


@pytest.mark.slow
@pytest.mark.parametrize("source", ["onnx", "tensorflow", "tflite"])
@pytest.mark.parametrize("name", ["mobilenet_v1", "inception_v3"])
def test_onert_runs_the_unzipped_package(name, source, tmp_path):
    onert = pytest.importorskip("onert", reason="pip install onert==0.1.0")
    if source == "tensorflow":
        package("tensorflow", "'.[tensorflow]'")
        graph = nnc.load(frozen_graph_file(name, DEFAULT_FOLDER))
    else:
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
