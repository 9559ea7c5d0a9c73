"""One net is the same program, whichever format it came from."""

import pytest

import nnc
from benchmarks.accuracy import relative_error
from benchmarks.formats import graphs, image_for
from benchmarks.nets import DEFAULT_FOLDER
from nnc.api import Pipeline
from nnc.sequence import Transpose
from tests.support.environment import package

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nets():
    package("tensorflow", "'.[benchmark]'")
    return graphs(DEFAULT_FOLDER)


def kernels(graph, target):
    """But for the transposition of an image that comes channels first."""
    calls = Pipeline.of(target=target).lower(graph).calls
    if graph.inputs[0].shape[1] == 3:
        assert isinstance(calls.pop(0), Transpose)
    return [call.kernel.type for call in calls]


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4", "odroid-xu4"])
def test_every_format_lowers_to_the_same_kernels(target, nets):
    expected = kernels(nets["tflite"], target)
    for format, graph in nets.items():
        assert kernels(graph, target) == expected, format


def test_every_format_holds_the_same_net(nets):
    results = {format: nnc.Interpreter(graph).run([image_for(graph)]) for format, graph in nets.items()}
    for format, outputs in results.items():
        assert relative_error(outputs, results["tflite"]) < 1e-4, format
