"""Models on which a careless comparison errs."""

import numpy as np

import nnc
from tests.support.models import write_onnx


def weights(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)


def detector(folder, gain=1):
    """Scores below 1 beside coordinates of thousands."""
    text = """(float[6,32] x) => (float[6,12] y) {
      boxes = MatMul(x, far)  logits = MatMul(x, near)  scores = Sigmoid(logits)  y = Concat<axis = 1>(boxes, scores)
    }"""
    near = weights(32, 8, seed=1) * np.float32(gain)
    return nnc.load(write_onnx(folder / "m.onnx", text, far=weights(32, 4) * 5000, near=near))


def stepped(folder, step, gain=1):
    """`step` takes `near`, which is within a few roundings of 1, to `taken`. So engines round it different ways."""
    text = f"""(float[16,64] x) => (float[16,8] y) {{
      there = MatMul(x, forth)  again = MatMul(there, back)  error = Sub(again, x)  near = Add(error, one)
      {step}
      mixed = MatMul(taken, last)  y = Mul(mixed, gain)
    }}"""
    forth = np.linalg.qr(weights(64, 64))[0]
    constants = {"forth": forth, "back": forth.T.copy(), "one": np.float32(1), "last": weights(64, 8)}
    constants |= {"two": np.float32(2), "zero": np.int8(0), "gain": np.float32(gain)}
    return nnc.load(write_onnx(folder / "m.onnx", text, **constants))
