"""Recognising attention and rotary embeddings, in graphs written here and in those of the exporters."""

from itertools import count

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.ir import placeholder
from nnc.passes import run_passes
from nnc.passes.attention import recognize_attention
from nnc.passes.diagnostics import declined_fusions
from tests.support.environment import package
from tests.support.graphs import assert_equivalent, checked, graph_of, kinds, noise

LOWEST = float(np.finfo(np.float32).min)
SWAP = (0, 1, 3, 2)
NUMBERS = count()


def tensor(*shape, dtype=np.float32):
    return placeholder(f"x{next(NUMBERS)}", shape, dtype)


def attention(on_scores=lambda x: x, on_weights=lambda x: x, axis=3):
    scores = ops.MatMul()(ops.Mul(tensor(2, 3, 5, 4), 0.5), ops.transpose(tensor(2, 3, 5, 4), SWAP))
    return ops.MatMul()(on_weights(ops.Softmax(axis)(on_scores(scores))), tensor(2, 3, 5, 6))


def flags(*shape):
    return tensor(*shape, dtype=bool)


def zero_if_nan(x):
    return ops.Where(ops.Not(ops.Equal(x, x)), 0, x)


def in_windows(x):
    """As in Swin, where one mask serves each image's windows."""
    return ops.reshape(ops.Add(ops.reshape(ops.Add(x, noise(3, 5, 5)), (1, 2, 3, 5, 5)), noise(2, 1, 5, 5)), x.shape)


HIDDEN = flags(2, 1, 5, 1)
FOUND = {
    "plain": attention(),
    "padding": attention(lambda x: ops.Add(ops.Where(flags(2, 1, 1, 5), np.float32(0), LOWEST), ops.Div(x, 3))),
    "a late scale": attention(lambda x: ops.Mul(ops.Where(flags(5, 5), ops.Sub(x, tensor(3, 1, 5)), -4), 0.3)),
    "a softcap": attention(lambda x: ops.Add(ops.Mul(ops.Tanh(ops.Div(x, 2)), 3), tensor(5))),
    "a guard": attention(lambda x: ops.Where(HIDDEN, -np.inf, x), zero_if_nan),
    "no guard": attention(lambda x: ops.Where(HIDDEN, -np.inf, x)),
    "cleared weights": attention(lambda x: ops.Where(HIDDEN, -1e9, x), lambda x: ops.Where(HIDDEN, 0, x)),
    "windows": attention(in_windows),
    "keys first": attention(lambda x: ops.Add(x, tensor(5, 1)), lambda x: ops.transpose(x, SWAP), axis=2),
}
LEFT = {
    "a softmax over the queries": attention(axis=2),
    "a softmax over the heads": attention(axis=1),
    "scrambled weights": attention(on_weights=lambda x: ops.reshape(ops.transpose(x, (1, 0, 2, 3)), x.shape)),
    "a mask inside the softcap": attention(lambda x: ops.Tanh(ops.Add(x, tensor(5)))),
    "a mild fill": attention(lambda x: ops.Where(flags(5), x, -1), lambda x: ops.Where(flags(5), x, 0)),
    "another mask": attention(lambda x: ops.Where(flags(5), x, -1e9), lambda x: ops.Where(flags(5), x, 0)),
}


@pytest.mark.parametrize("name", FOUND)
def test_it_is_found(name):
    assert "Softmax" not in kinds(checked(recognize_attention, FOUND[name]))


@pytest.mark.parametrize("name", LEFT)
def test_what_is_no_attention_is_left(name):
    assert "Attention" not in kinds(checked(recognize_attention, LEFT[name]))


def test_weights_that_are_also_an_output_are_explained():
    result = attention()
    result.producer.name = "mix"
    graph = run_passes(graph_of(result, result.producer.inputs[0]))
    assert "weights are also needed elsewhere" in declined_fusions(graph)["mix"]


def rotated(x, first, second, is_stacked=False):
    a, b = (ops.slice_axes(x, {3: half}) for half in (first, second))
    halves = [ops.unsqueeze(half, [4] * is_stacked) for half in (ops.Neg(b), a)]
    partners = ops.reshape(ops.concat(halves, -1), x.shape)
    return ops.Add(ops.Mul(x, noise(*x.shape[2:])), ops.Mul(partners, noise(1, *x.shape[2:])[0] + 1))


def test_rotations_are_found_only_where_the_pairs_are_right():
    x, low, high, even, odd = tensor(2, 3, 5, 8), slice(4), slice(4, 8), slice(0, 8, 2), slice(1, 8, 2)
    for result in rotated(x, low, high), rotated(x, even, odd, is_stacked=True):
        assert kinds(checked(recognize_attention, result)) == "Rotary"
    for result in rotated(x, high, low), rotated(x, even, odd), rotated(x, low, high, is_stacked=True):
        assert "Rotary" not in kinds(checked(recognize_attention, result))


def test_nothing_is_copied_around_grouped_heads():
    heads = ops.transpose(ops.reshape(tensor(2, 5, 64), (2, 5, 8, 8)), (0, 2, 1, 3))
    q, k, v = ops.split(heads, 1, (4, 2, 2))
    q, k = (rotated(x, slice(4), slice(4, 8)) for x in (q, k))
    k, v = (ops.reshape(ops.broadcast_to(ops.unsqueeze(x, [2]), (2, 2, 2, 5, 8)), q.shape) for x in (k, v))
    weights = ops.Softmax(3)(ops.MatMul()(q, ops.Mul(ops.transpose(k, SWAP), 0.3)))
    graph = graph_of(ops.reshape(ops.transpose(ops.MatMul()(weights, v), (0, 2, 1, 3)), (2, 5, 32)))
    fused = run_passes(graph)
    assert kinds(fused) == "Rotary Rotary Attention"
    assert_equivalent(graph, fused)
    parts = run_passes(recognize_attention(graph), disabled=["fuse-attention"])
    assert not {"Rotary", "Attention"} & set(kinds(parts).split())
    assert_equivalent(graph, parts)


def test_rms_norm_is_found():
    x = tensor(3, 8)
    root = ops.Sqrt(ops.Add(ops.Reduce("mean", (1,))(ops.Pow(x, 2)), 0.1))
    graph = graph_of(ops.Mul(ops.Mul(x, ops.Div(1, root)), noise(8)))
    fused = run_passes(graph)
    assert kinds(fused) == "Normalize+"
    assert_equivalent(graph, fused)


def assert_fused(path, layers):
    graph = nnc.load(path)
    fused = run_passes(graph)
    assert kinds(fused).split().count("Attention") == layers, kinds(fused)
    assert_equivalent(graph, fused)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_pytorch(dynamo, tmp_path):
    torch = package("torch", "torch")
    package("onnxscript", "onnxscript")
    product = torch.nn.functional.scaled_dot_product_attention

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.MultiheadAttention(16, 4, batch_first=True)

        def forward(self, x, hidden):
            x = self.layer(x, x, x, key_padding_mask=hidden)[0]
            x = self.layer(x, x, x, key_padding_mask=hidden, need_weights=False)[0]
            x = x.view(2, 5, 4, 4).transpose(1, 2)
            k, v = (half if dynamo else half.repeat_interleave(2, 1) for half in (x[:, :2], x[:, 2:]))
            x = product(x, k, v, is_causal=True, enable_gqa=dynamo)
            x = product(x, x, x, ~hidden[:, None, None])
            return (x @ x.transpose(2, 3) / 2).masked_fill(hidden[:, None, None], -torch.inf).softmax(-1) @ x

    example = torch.zeros(2, 5, 16), torch.zeros(2, 5, dtype=torch.bool)
    torch.onnx.export(Model().eval(), example, tmp_path / "model.onnx", dynamo=dynamo, opset_version=18)
    assert_fused(tmp_path / "model.onnx", 5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["keras", "tf_keras"])
def test_keras_and_tflite(name, tmp_path):
    tf, keras = package("tensorflow", "tensorflow"), package(name, name)
    x, mask = keras.Input((5, 16), batch_size=2), keras.Input((5, 5), batch_size=2, dtype="bool")
    y = keras.layers.MultiHeadAttention(4, 8)(x, x)
    y = keras.layers.MultiHeadAttention(2, 8, 6)(y, x, attention_mask=mask, use_causal_mask=True)
    y = keras.layers.Attention(use_scale=True)([y, x])
    if name == "keras":
        y = keras.layers.GroupQueryAttention(8, 4, 2)(y, x, attention_mask=mask)
    model, layers = keras.Model([x, mask], y), 3 + (name == "keras")
    model.save(tmp_path / "model.keras")
    assert_fused(tmp_path / "model.keras", layers)
    (tmp_path / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    assert_fused(tmp_path / "model.tflite", layers)
