"""Each framework must run the same part of the file that the graph holds."""

import numpy as np
import pytest

import nnc
from nnc.samples import varied_inputs
from nnc.verification.frameworks import Unavailable, open_framework
from tests.support.environment import package, shared
from tests.support.models import write_onnx

MODEL = """(float[2,4] x, float[1] k) => (float[2,2] y, float[2,2] odd) {
    a = Mul(x, k)
    left, right = Split<axis = 1>(a)
    b = Sub(left, right)
    y = Mul(b, w)
    odd = com.example.Mystery(y)
}"""


def assert_agrees(graph):
    arrays = varied_inputs(graph, seed=1)
    found = open_framework(graph).run([arrays], [output.name for output in graph.outputs])
    for output, expected in zip(graph.outputs, nnc.Interpreter(graph).run(arrays), strict=True):
        assert found[output.name].shape == expected.shape
        np.testing.assert_allclose(found[output.name], expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    "boundary",
    [
        {"outputs": ["y"]},
        {"outputs": ["b", "x", "a", "b"], "constants": {"k": 3}},
        {"outputs": ["y"], "input_shapes": {"x": (5, 4)}},
        {"outputs": ["y"], "constants": {"w": [7.0, 8.0]}},
        {"outputs": ["y"], "inputs": ["b"], "input_shapes": {"b": (3, 2)}},
        {"outputs": ["y"], "inputs": ["left", "a"], "input_shapes": {"left": (2, 2), "a": (2, 4)}},
    ],
)
def test_onnx_runtime(tmp_path, boundary):
    package("onnxruntime", "onnxruntime")
    assert_agrees(nnc.load(write_onnx(tmp_path / "m.onnx", MODEL, w=np.float32([2, 3])), **boundary))


def test_litert():
    package("ai_edge_litert", "ai-edge-litert")
    (path,) = shared("corpus/tflite/mlperf_resnet8_fp32").glob("*.tflite")
    whole = nnc.load(path)
    image, inner = whole.inputs[0].name, list(dict.fromkeys(node.name for node in whole.nodes))
    assert_agrees(whole)
    assert_agrees(nnc.load(path, outputs=[inner[3], inner[1]], input_shapes={image: (1, 20, 24, 3)}))
    assert_agrees(nnc.load(path, inputs=[inner[0]], outputs=[inner[3]]))


def test_a_framework_that_fails_gives_its_reason(tmp_path):
    package("onnxruntime", "onnxruntime")
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", MODEL, w=np.float32([2, 3])), outputs=["y"])
    with pytest.raises(Unavailable, match="Mystery"):
        open_framework(graph).run([varied_inputs(graph, seed=0)], ["odd"])
