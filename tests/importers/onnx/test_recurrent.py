"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest

from nnc.errors import Error, InvalidModel, Unsupported
from tests.support.onnx_models import (
    Fixed,
    assert_matches_onnx_runtime,
    floats,
    interpret,
    run_onnx_runtime,
    single_node,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, UNITS = 5, 3, 4, 6


def operands(operator, directions=1, lengths=None):
    columns = GATES[operator] * UNITS
    parameters = floats(directions, columns, FEATURES), floats(directions, columns, UNITS) / 3
    state = floats(directions, BATCH, UNITS)
    return [
        floats(STEPS, BATCH, FEATURES),
        *map(Fixed, (*parameters, floats(directions, 2 * columns))),
        None if lengths is None else np.array(lengths, np.int32),
        state,
        *([1 - state, Fixed(floats(directions, 3 * UNITS))] if operator == "LSTM" else []),
    ]


def layer(operator, given, **attributes):
    return single_node(operator, *given, outputs=2 + (operator == "LSTM"), hidden_size=UNITS, **attributes)


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 1], [3, 0, 4]])
def test_directions_and_lengths(operator, direction, lengths, tmp_path):
    given = operands(operator, 1 + (direction == "bidirectional"), lengths)
    assert_matches_onnx_runtime(*layer(operator, given, direction=direction), tmp_path)


@pytest.mark.parametrize("operator", GATES)
def test_omitted_operands_are_zeros(operator, tmp_path):
    assert_matches_onnx_runtime(*layer(operator, operands(operator)[:3]), tmp_path)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *((operator, {"clip": 0.7}) for operator in GATES),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu", "Softsign"]}),
        ("GRU", {"activations": ["Sigmoid", "Softsign", "Sigmoid", "Relu"]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.3, 0.1, 0.9, 0.5],
                "activation_beta": [0.4, 1.2, -0.1],
            },
        ),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "Elu", "Softplus", "Sigmoid", "ThresholdedRelu", "Tanh"],
                "activation_alpha": [0.8, 0.25],
            },
        ),
    ],
)
def test_attributes(operator, attributes, tmp_path):
    model = layer(operator, operands(operator, 2), direction="bidirectional", **attributes)
    assert_matches_onnx_runtime(*model, tmp_path)


@pytest.mark.parametrize("operator", GATES)
def test_the_batch_may_come_first(operator, tmp_path):
    """ONNX Runtime has only the other layout."""
    given = operands(operator, 2, [5, 2, 1])
    sequence, *states = run_onnx_runtime(*layer(operator, given, direction="bidirectional"))
    swapped = [x.swapaxes(0, 1) if isinstance(x, np.ndarray) and x.ndim == 3 else x for x in given]
    results = interpret(*layer(operator, swapped, direction="bidirectional", layout=1), tmp_path)
    for got, want in zip(results, [sequence.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in states)], strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)


@pytest.mark.parametrize("length", [-1, STEPS + 1])
def test_a_length_out_of_range_is_an_error(length, tmp_path):
    with pytest.raises(Error, match=f"sequence length {length} is out of range for 5 steps"):
        interpret(*layer("GRU", operands("GRU", 1, [1, length, 2])), tmp_path)


@pytest.mark.parametrize(
    ("changed", "attributes", "error", "message"),
    [
        ({}, {"direction": "bidirectional"}, InvalidModel, "axis of 2 direction"),
        ({}, {"activations": ["Sigmoid", "Tanh"]}, InvalidModel, "3 activation"),
        ({}, {"activations": ["Sigmoid", "Tanh", "Mish"]}, Unsupported, "activation 'mish'"),
        ({0: floats(1, 1, 1).astype(np.float64)}, {}, Unsupported, "compute in float32, not in float64"),
        ({5: floats(1, 2, UNITS)}, {}, InvalidModel, r"'hidden' must be float32\[3x6\]"),
    ],
)
def test_mistakes_are_named(changed, attributes, error, message, tmp_path):
    given = [changed.get(position, x) for position, x in enumerate(operands("LSTM"))]
    with pytest.raises(error, match=message):
        interpret(*layer("LSTM", given, **attributes), tmp_path)
