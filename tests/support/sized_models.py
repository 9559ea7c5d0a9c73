"""Small ONNX models whose dimensions have names."""

import numpy as np
import onnx

from tests.support.models import write_onnx

CACHE = {"past_key_values.*": "present.*"}


def weights(*shape):
    return (np.random.default_rng(shape).standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def renamed(path, **dimensions):
    """ONNX's text syntax takes only identifiers for the names of dimensions."""
    model = onnx.load(path)
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.dim_param in dimensions:
                dim.dim_param = dimensions[dim.dim_param]
    onnx.save(model, path)
    return path


def decoder(folder):
    """One attention layer with a cache of keys and of values, as language models are exported."""
    text = """(int64[batch, seq] ids, int64[batch, total] mask,
               float[batch, past, 8] "past_key_values.key", float[batch, past, 8] "past_key_values.value")
        => (float[batch, seq, 8] logits, float[batch, total, 8] "present.key", float[batch, total, 8] "present.value") {
      x = Gather(table, ids)  k = MatMul(x, wk)  v = Tanh(x)
      "present.key" = Concat<axis = 1>("past_key_values.key", k)
      "present.value" = Concat<axis = 1>("past_key_values.value", v)
      keys = Transpose<perm = [0, 2, 1]>("present.key")  scores = MatMul(x, keys)
      real = Cast<to = 1>(mask)  row = Unsqueeze(real, one)  masked = Mul(scores, row)  shares = Softmax(masked)
      mixed = MatMul(shares, "present.value")  logits = MatMul(mixed, wo)
    }"""
    stored = {"table": weights(1, 20, 8)[0], "wk": weights(8, 8), "wo": weights(8, 8).T, "one": np.int64([1])}
    return write_onnx(folder / "decoder.onnx", text, **stored)


def decoder_options(seq=(1, 4), past=(0, 9)):
    return {"sizes": {"batch": 1, "seq": seq, "past": past, "total": "past + seq"}, "state": CACHE}


def detector(folder):
    """A threshold on computed scores decides how many rows come out."""
    text = """(float[n, 6] x) => (float[kept, 8] rows) {
      dense = MatMul(x, w)  score = ReduceMax<axes = [1], keepdims = 0>(dense)  good = Greater(score, threshold)
      picked = Compress<axis = 0>(dense, good)  rows = MatMul(picked, after)
    }"""
    return write_onnx(folder / "detector.onnx", text, w=weights(6, 8), after=weights(8, 8), threshold=np.float32(1))


def convnet(folder):
    text = """(float[batch, 3, height, width] image) => (float[batch, 8, h, w] y) {
      first = Conv<pads = [1, 1, 1, 1]>(image, w1)  active = Relu(first)  y = Conv<strides = [2, 2]>(active, w2)
    }"""
    return write_onnx(folder / "convnet.onnx", text, w1=weights(8, 3, 3, 3), w2=weights(8, 8, 2, 2))
