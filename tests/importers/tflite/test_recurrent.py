"""The recurrent operators against LiteRT, over several calls so that their state counts."""

from dataclasses import dataclass

import numpy as np
import pytest

import nnc
from nnc.errors import InvalidModel
from tests.importers.tflite.writer import Fed, Writer, floats, table, weights
from tests.support.environment import package

RELU, RELU6, TANH = 1, 3, 4
STEPS, BATCH, FEATURES, UNITS, WIDTH = 4, 2, 5, 6, 3
CALLS = 3


@dataclass
class State:
    shape: tuple
    dtype: type = np.float32


@dataclass
class Scaled:
    operand: object
    scale: float
    zero_point: int = 0


def quantized(array, dtype=np.int8, scale=None):
    scale = scale or np.abs(array).max() / np.iinfo(dtype).max
    return Scaled(np.rint(array / scale).astype(dtype), scale)


def add_tensor(writer, operand, **fields):
    if isinstance(operand, Scaled):
        grid = table("QuantizationParameters", scale=[operand.scale], zeroPoint=[operand.zero_point])
        return add_tensor(writer, operand.operand, quantization=grid)
    if isinstance(operand, State):
        return writer.tensor(operand.dtype, operand.shape, isVariable=True, **fields)
    if isinstance(operand, type):
        return writer.tensor(operand, **fields)
    return -1 if operand is None else (writer.input if isinstance(operand, Fed) else writer.constant)(operand, **fields)


def model(kind, *operands, results=(np.float32,), intermediates=(), **options):
    writer = Writer()
    inputs, writer.graph.outputs, inner = (
        [add_tensor(writer, x) for x in xs] for xs in (operands, results, intermediates)
    )
    writer.operator(kind, inputs, writer.graph.outputs, **options).intermediates = inner
    return writer


def interpreted(path):
    return nnc.Interpreter(nnc.load(path))


def assert_matches_litert(writer, folder, atol=2e-5, start=interpreted):
    litert = package("ai_edge_litert.interpreter", "ai-edge-litert")
    resolver = litert.OpResolverType.BUILTIN_REF
    engine = litert.Interpreter(model_content=writer.bytes(), experimental_op_resolver_type=resolver)
    engine.allocate_tensors()
    interpreter = start(writer.save(folder))
    for call in range(CALLS):
        arrays = [np.roll(array, call) for array in writer.arrays]
        for index, array in zip(writer.graph.inputs, arrays, strict=True):
            engine.set_tensor(index, array)
        engine.invoke()
        for got, index in zip(interpreter.run(arrays), writer.graph.outputs, strict=True):
            assert np.ptp(got.astype(float)) > 10 * atol
            np.testing.assert_allclose(got, engine.get_tensor(index), rtol=0, atol=atol, strict=True)


def small(*shape):
    return weights(*shape) / 4


def sequence(time_major, features=FEATURES):
    return floats(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), features, low=-1, high=1)


def rnn_operands(units=UNITS, stored=lambda x: x):
    return stored(small(units, FEATURES)), stored(small(units, units)), small(units), State((BATCH, units))


def by_gate(*shape, coupled=False, count=4, stored=lambda x: x):
    return [None if coupled and gate == 0 else stored(small(*shape)) for gate in range(count)]


def lstm_operands(coupled=False, peepholes=False, projects=False, normalized=False, diagonal=False, stored=lambda x: x):
    """The parameters, the states, and the layer norms."""
    width, common = WIDTH if projects else UNITS, {"coupled": coupled, "stored": stored}
    parameters = [
        *by_gate(UNITS, FEATURES, **common),
        *by_gate(*((UNITS,) if diagonal else (UNITS, width)), **common),
        *(by_gate(UNITS, count=3, **common) if peepholes else [None] * 3),
        *by_gate(UNITS, coupled=coupled),
        *([stored(weights(width, UNITS)), small(width)] if projects else [None] * 2),
    ]
    return parameters, [State((BATCH, width)), State((BATCH, UNITS))], by_gate(UNITS, coupled=coupled) * normalized


def flat(parts):
    return [operand for part in parts for operand in part]


@pytest.mark.parametrize("activation", [0, RELU6, TANH])
def test_rnn(activation, tmp_path):
    options = {"fusedActivationFunction": activation}
    assert_matches_litert(model("RNN", floats(BATCH, FEATURES), *rnn_operands(), **options), tmp_path)
    for major in False, True:
        writer = model("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(major), *rnn_operands(), timeMajor=major, **options)
        assert_matches_litert(writer, tmp_path)


@pytest.mark.parametrize(("major", "merged"), [(False, False), (True, True), (False, True)])
@pytest.mark.parametrize("auxiliary", [None, "backward", "both"])
def test_bidirectional_rnn(major, merged, auxiliary, tmp_path):
    extra = [auxiliary and sequence(major), *(small(n, FEATURES) if auxiliary == "both" else None for n in (UNITS, 4))]
    options = {"timeMajor": major, "mergeOutputs": merged, "fusedActivationFunction": TANH}
    operands = sequence(major), *rnn_operands(), *rnn_operands(4), *extra
    writer = model("BIDIRECTIONAL_SEQUENCE_RNN", *operands, results=[np.float32] * (2 - merged), **options)
    assert_matches_litert(writer, tmp_path)


@pytest.mark.parametrize(
    ("features", "options"),
    [
        ("", {}),
        ("", {"fusedActivationFunction": RELU, "projClip": 0.01}),
        ("coupled", {"cellClip": 0.3}),
        ("peepholes", {}),
        ("projects", {"projClip": 0.4}),
        ("normalized", {}),
        ("coupled peepholes projects normalized", {"cellClip": 0.2}),
        ("peepholes projects normalized", {}),
    ],
)
def test_lstm(features, options, tmp_path):
    operands = flat(lstm_operands(**dict.fromkeys(features.split(), True)))
    options = {"fusedActivationFunction": TANH, **options}
    assert_matches_litert(model("LSTM", floats(BATCH, FEATURES), *operands, **options), tmp_path)
    for major in False, True:
        writer = model("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(major), *operands, timeMajor=major, **options)
        assert_matches_litert(writer, tmp_path)


def test_lstm_with_diagonal_recurrence(tmp_path):
    operands, options = flat(lstm_operands(diagonal=True)), {"diagonalRecurrentTensors": True}
    writer = model("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(False), *operands, fusedActivationFunction=TANH, **options)
    assert_matches_litert(writer, tmp_path)


def test_the_caller_may_feed_one_of_the_states(tmp_path):
    writer = model("LSTM", floats(BATCH, FEATURES), *flat(lstm_operands()), fusedActivationFunction=TANH)
    writer.graph.inputs.append(writer.graph.operators[0].inputs[18])
    writer.arrays.append(small(BATCH, UNITS))
    assert_matches_litert(writer, tmp_path)


def test_basic_lstm(tmp_path):
    state = State((BATCH, UNITS))
    operands = floats(BATCH, FEATURES), state, small(4 * UNITS, FEATURES + UNITS), small(4 * UNITS), state
    writer = model("LSTM", *operands, results=[np.float32] * 4, fusedActivationFunction=TANH, kernelType=1)
    writer.graph.outputs = writer.graph.outputs[:2]
    assert_matches_litert(writer, tmp_path)


# With the batch first and merged outputs, LiteRT reads beyond the end of its state.
@pytest.mark.parametrize(("major", "merged"), [(False, False), (True, True), (True, False)])
@pytest.mark.parametrize("auxiliary", [None, "backward", "both"])
def test_bidirectional_lstm(major, merged, auxiliary, tmp_path):
    forward, backward = lstm_operands(peepholes=True, projects=True), lstm_operands(projects=True)
    aux_weights = by_gate(UNITS, FEATURES, count=8) if auxiliary == "both" else [None] * 8
    own = flat([forward[0], backward[0], forward[1], backward[1]])
    operands = sequence(major), *own, auxiliary and sequence(major), *aux_weights
    options = {"timeMajor": major, "mergeOutputs": merged, "fusedActivationFunction": TANH, "cellClip": 0.5}
    writer = model("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, results=[np.float32] * (2 - merged), **options)
    assert_matches_litert(writer, tmp_path)


def svdf_operands(rank, stored=lambda x: x, memory=2):
    filters = rank * UNITS
    parameters = stored(small(filters, FEATURES)), stored(small(filters, memory)), small(UNITS)
    return floats(BATCH, FEATURES, low=-1, high=1), *parameters, State((BATCH, filters * memory))


@pytest.mark.parametrize(("rank", "memory", "activation"), [(1, 2, 0), (2, 3, RELU), (3, 1, TANH)])
def test_svdf(rank, memory, activation, tmp_path):
    operands = svdf_operands(rank, memory=memory)
    assert_matches_litert(model("SVDF", *operands, rank=rank, fusedActivationFunction=activation), tmp_path)


@pytest.mark.parametrize(
    ("kind", "operands", "options"),
    [
        ("RNN", (floats(BATCH, FEATURES, low=-1, high=1), *rnn_operands(stored=quantized)), {}),
        ("SVDF", svdf_operands(2, quantized), {"rank": 2}),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (sequence(False), *flat(lstm_operands(True, True, stored=quantized))), {}),
    ],
)
def test_hybrid_layers(kind, operands, options, tmp_path):
    """LiteRT also rounds the activations to 8 bits, and nnc does not."""
    assert_matches_litert(model(kind, *operands, fusedActivationFunction=TANH, **options), tmp_path, atol=0.01)


def bytes_of(fed):
    return Scaled(Fed(np.rint(fed.array * 100 + 7).astype(np.int8)), 0.01, 7)


def test_integer_svdf(tmp_path):
    x, features, times, bias, state = svdf_operands(2)
    times, step = quantized(times, np.int16, 2**-10), 2**-10
    parameters = quantized(features), times, quantized(bias, np.int32, times.scale * step)
    operands = bytes_of(x), *parameters, Scaled(State(state.shape, np.int16), step)
    writer = model("SVDF", *operands, results=[Scaled(np.int8, 0.01, -5)], rank=2, fusedActivationFunction=RELU)
    assert_matches_litert(writer, tmp_path, atol=1)


def integer_lstm(
    features="", kind="UNIDIRECTIONAL_SEQUENCE_LSTM", hidden=(2**-7, 3), loudness=(1, 1), count=5, **options
):
    """Every bias has a wrong scale, which LiteRT does not read."""
    parameters, states, gains = lstm_operands(**dict.fromkeys(features.split(), True))
    matrices = [w if w is None else quantized(w * loudness[k // 4]) for k, w in enumerate(parameters[:8])]
    peepholes, gains = (
        [w if w is None else quantized(4 * w, np.int16) for w in ws] for ws in (parameters[8:11], gains)
    )
    steps = [g and g.scale / 1024 for g in gains] or [w and 0.01 * w.scale for w in matrices[:4]]
    biases = [step and Scaled(np.int32(b / step), 1.0) for b, step in zip(parameters[11:15], steps, strict=True)]
    projection = parameters[15:]
    if "projects" in features:
        matrix = quantized(projection[0])
        projection = matrix, Scaled(np.int32(projection[1] / matrix.scale / hidden[0]), 1.0)
    states = Scaled(State(states[0].shape, np.int8), 2**-7, 3), Scaled(State(states[1].shape, np.int16), 2**-11)
    sums = [Scaled(np.int16, bound / 2**15) for bound in (0.4, 0.6, 0.8, 0.5)]
    return model(
        kind,
        bytes_of(floats(BATCH, FEATURES, low=-1, high=1) if kind == "LSTM" else sequence(options.get("timeMajor"))),
        *flat([matrices, peepholes, biases, projection, states, gains]),
        results=[Scaled(np.int8, 2**-7, 3)],
        intermediates=[*sums, *[Scaled(np.int8, *hidden)] * (count - 4)],
        **{"fusedActivationFunction": TANH, **options},
    )


@pytest.mark.parametrize(
    "layer",
    [
        {},
        {"fusedActivationFunction": RELU, "hidden": (2**-8, -9)},
        {"loudness": (60, 6)},
        {"features": "coupled peepholes", "kind": "LSTM"},
        {"features": "normalized"},
        {"features": "projects", "hidden": (2**-11, 0)},
        {"features": "projects", "hidden": (2**-10, -70), "projClip": 0.2},
        {"features": "projects peepholes"},
        {"features": "projects normalized coupled", "kind": "LSTM", "hidden": (2**-9, 40)},
    ],
    ids=str,
)
def test_integer_lstm(layer, tmp_path):
    assert_matches_litert(integer_lstm(**layer), tmp_path, atol=3)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({"kind": "LSTM", "count": 12}, "gates have 8 bits"),
        ({"features": "projects", "count": 4}, "intermediate 4"),
        ({"features": "projects peepholes", "timeMajor": True}, "mixes up the peepholes"),
    ],
)
def test_integer_lstms_that_are_refused(layer, message, tmp_path):
    with pytest.raises(nnc.Error, match=message):
        integer_lstm(**layer).load(tmp_path)


def test_a_missing_operand_is_named(tmp_path):
    operands = flat(lstm_operands(peepholes=True))
    operands[9] = None
    with pytest.raises(InvalidModel, match="its peephole of a gate is missing"):
        model("LSTM", floats(BATCH, FEATURES), *operands, fusedActivationFunction=TANH).load(tmp_path)
