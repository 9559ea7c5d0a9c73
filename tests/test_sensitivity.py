import numpy as np

import nnc
from nnc.sensitivity import DISTURBANCE, Reach
from tests.support.models import write_onnx


def reach(folder, text, *arrays, may_jump=False, **constants):
    graph = nnc.load(write_onnx(folder / "m.onnx", text, **constants))
    return Reach(graph, [list(map(np.float32, arrays))], may_jump=may_jump).after(8)[0]


def test_a_difference_moves_with_its_terms(tmp_path):
    text = "(float[2] a, float[2] b) => (float[2] y) { difference = Sub(a, b)  y = Relu(difference) }"
    found = reach(tmp_path, text, [1000, 0.001], [1000, 0.001]) / DISTURBANCE
    assert 200 < found[0] < 2001 and 2e-4 < found[1] < 2.1e-3


def test_an_outlier_reaches_only_its_own_windows(tmp_path):
    text = "(float[1,1,9] x) => (float[1,1,7] y) { y = Conv(x, w) }"
    found = reach(tmp_path, text, [[[2, 2, 2, 2, 1e9, 2, 2, 2, 2]]], w=np.float32([[[1, 0, 1]]]))
    assert (found.ravel() > 1e-2).tolist() == [False, False, True, True, True, False, False]


def test_an_attention_mask_is_exact(tmp_path):
    text = """(float[3] x, float[3] mask) => (float[3] y) {
      hidden = Sub(one, mask)  bias = Mul(hidden, lowest)  scores = Add(x, bias)  y = Softmax(scores)
    }"""
    found = reach(tmp_path, text, [0.5, 2, 3], [1, 1, 0], one=np.float32(1), lowest=np.float32(-1e38))
    assert 0 < found.max() < 1e-3


def test_a_jump_keeps_its_result_unless_it_may_move(tmp_path):
    text = "(float[2] x) => (float[2] y) { twice = Add(x, x)  y = Floor(twice) }"
    assert reach(tmp_path, text, [1.5, 1.7]).tolist() == [0, 0]
    assert reach(tmp_path, text, [1.5, 1.7], may_jump=True).tolist() == [1, 0]
