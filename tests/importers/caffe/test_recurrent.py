"""LSTM and RNN against the formulas of Caffe's unrolled nets."""

import numpy as np
import pytest

import nnc
from benchmarks.caffe_files import write_caffemodel

STEPS, STREAMS, UNITS = 4, 2, 5
GOES_ON = np.float32([[1, 0], [1, 1], [0, 1], [1, 1]])


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def unrolled(kind, x, static, states, blobs):
    weights, bias, static_weights, recurrence, *output_layer = blobs
    outputs = []
    for features, goes_on in zip(x, GOES_ON[..., None], strict=True):
        sums = features.reshape(STREAMS, -1) @ weights.T + bias + static @ static_weights.T
        sums += (goes_on * states[0]) @ recurrence.T
        if kind == "RNN":
            states = [np.tanh(sums)]
            outputs.append(np.tanh(states[0] @ output_layer[0].T + output_layer[1]))
        else:
            i, f, o, g = np.split(sums, 4, -1)
            cell = goes_on * sigmoid(f) * states[1] + sigmoid(i) * np.tanh(g)
            states = [sigmoid(o) * np.tanh(cell), cell]
            outputs.append(states[0])
    return np.stack(outputs), states


def load(kind, blobs, inputs, outputs, exposed, folder):
    shapes = "".join(f'input: "{name}" input_shape {{ dim: {list(x.shape)} }}\n' for name, x in inputs.items())
    (folder / "net").write_text(
        f"""{shapes} layer {{ name: "r" type: "{kind}" bottom: {list(inputs)} top: {outputs}
            recurrent_param {{ num_output: {UNITS} expose_hidden: {exposed:d} bias_filler {{ value: 0 }} }} }}"""
    )
    graph = nnc.load(folder / "net", weights=write_caffemodel(folder / "weights", {"r": blobs}), outputs=outputs)
    return nnc.Interpreter(graph)


def parameters(kind):
    columns = UNITS * (4 if kind == "LSTM" else 1)
    output_layer = [noise(UNITS, UNITS, seed=1), noise(UNITS, seed=1)] * (kind == "RNN")
    return [noise(columns, 6), noise(columns), noise(columns, 3), noise(columns, UNITS), *output_layer]


@pytest.mark.parametrize(("kind", "names"), [("LSTM", "hc"), ("RNN", "h")])
def test_exposed_states_and_a_static_input(kind, names, tmp_path):
    blobs, starts = parameters(kind), {name: noise(1, STREAMS, UNITS, seed=ord(name)) for name in names}
    inputs = {"x": noise(STEPS, STREAMS, 2, 3), "cont": GOES_ON, "static": noise(STREAMS, 3), **starts}
    y, *ends = load(kind, blobs, inputs, ["y", *(f"{name}_end" for name in names)], True, tmp_path).run(inputs)
    expected, states = unrolled(kind, inputs["x"], inputs["static"], [start[0] for start in starts.values()], blobs)
    np.testing.assert_allclose(y, expected, atol=1e-6, strict=True)
    np.testing.assert_allclose(ends, np.stack(states)[:, None], atol=1e-6, strict=True)


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_hidden_states_last_from_run_to_run(kind, tmp_path):
    blobs, inputs = parameters(kind), {"x": noise(STEPS, STREAMS, 6), "cont": GOES_ON}
    interpreter, states = (
        load(kind, blobs[:2] + blobs[3:], inputs, ["y"], False, tmp_path),
        np.zeros((2, STREAMS, UNITS)),
    )
    for _ in range(2):
        expected, states = unrolled(kind, inputs["x"], np.zeros((STREAMS, 3)), states, blobs)
        np.testing.assert_allclose(interpreter.run(inputs)[0], expected, atol=1e-6)
