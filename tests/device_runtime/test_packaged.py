"""Whatever `nnc package` writes, the runtime computes as the interpreter does, without a compiled artifact."""

import numpy as np
import pytest

import nnc
from benchmarks.onnx_suite import judge
from nnc.errors import Unsupported
from tests.importers.onnx import test_node_suite as node_suite
from tests.package import test_circle as circle
from tests.package import test_quantized as quantized
from tests.package.test_quantized import model  # noqa: F401
from tests.support.graphs import graph_of, random_graph, random_inputs, tensor
from tests.support.nnfw import Refused, Session
from tests.support.packages import assert_close


@pytest.fixture
def packaged(nnfw, tmp_path):
    return lambda graph, **config: Session(nnfw, nnc.write_package(graph, tmp_path / "m.nnpackage"), **config)


def check(session, graph, arrays=None):
    arrays = random_inputs(graph) if arrays is None else arrays
    assert_close(session.run(arrays), nnc.Interpreter(graph).run(arrays))


def test_operators(packaged):
    x = tensor(2, 6, 6, 4)
    graph = graph_of(*(build(x) for build in circle.CASES.values()))
    check(packaged(graph, REFERENCE_KERNELS=1), graph)


@pytest.mark.parametrize("name", circle.RECURRENT)
def test_recurrent_layer(name, packaged):
    graph, arrays = circle.recurrent_case(name)
    check(packaged(graph), graph, arrays)


@pytest.mark.parametrize("seed", [pytest.param(k, marks=pytest.mark.slow if k >= 6 else ()) for k in range(150)])
def test_random_graph(seed, packaged):
    graph = random_graph(seed)
    check(packaged(graph, REFERENCE_KERNELS=seed % 2), graph)


@pytest.mark.parametrize("reference", [0, 1])
def test_quantized_net_keeps_its_bits(model, reference, packaged):  # noqa: F811
    graph = nnc.quantize(nnc.load(model), quantized.SAMPLES).graph
    session, interpreter = packaged(graph, REFERENCE_KERNELS=reference), nnc.Interpreter(graph)
    for x in quantized.SAMPLES:
        (scores, features), (wanted_scores, wanted_features) = session.run([x]), interpreter.run([x])
        np.testing.assert_array_equal(features, wanted_features)
        assert_close([scores], [wanted_scores])  # The last layer's result is not rounded, so it is summed in float.


@pytest.mark.slow
def test_onnx_node_suite_is_right_or_refused(packaged, tmp_path):
    def run(case):
        graph, arrays = node_suite.load(case, tmp_path)
        try:
            return packaged(graph).run(arrays)
        except Refused as refusal:
            if "axes" in str(refusal):  # ONE's API describes no tensor of more than six.
                raise Unsupported(str(refusal)) from None
            raise

    verdicts = {case.name: judge(case, run) for case in node_suite.standard_cases()}
    assert node_suite.count_passes(verdicts) >= 1150
