"""Caffe and Caffe2 nets at run-time sizes."""

import numpy as np
import pytest

import nnc
from tests.support.graphs import noise

CAFFE = """
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 2 dim: 8 dim: 8 } } }
layer { name: "a" type: "Pooling" bottom: "x" top: "a" pooling_param { pool: MAX kernel_size: 3 stride: 2 } }
layer { name: "y" type: "Pooling" bottom: "a" top: "y" pooling_param { pool: AVE global_pooling: true } }
"""
CAFFE2 = """
op { type: "AveragePool" input: "x" output: "a"
     arg { name: "kernel" i: 1 } arg { name: "stride" i: 3 } arg { name: "legacy_pad" i: 2 } }
op { type: "MaxPool" input: "a" output: "y" arg { name: "global_pooling" i: 1 } }
"""


@pytest.mark.parametrize("text", [CAFFE, CAFFE2], ids=["caffe", "caffe2"])
def test_a_sized_net_equals_the_fixed_one(text, tmp_path):
    (path := tmp_path / "net.txt").write_text(text)
    graph = nnc.load(path, input_shapes={"x": ("n", 2, "h", "w")}, sizes={"n": (1, 2), "h": (3, 12), "w": (3, 12)})
    for x in noise(1, 2, 3, 12), noise(2, 2, 8, 7):
        expected = nnc.Interpreter(nnc.load(path, input_shapes={"x": x.shape})).run([x])
        np.testing.assert_allclose(nnc.Interpreter(graph).run([x]), expected, rtol=1e-6, strict=True)
