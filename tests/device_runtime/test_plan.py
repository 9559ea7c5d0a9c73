"""Verification, fusion, the places of tensors, branches, loops and variables."""

import numpy as np
import pytest

from tests.importers.tflite.test_program import call, counting_model, subgraph
from tests.importers.tflite.test_quantization import STRIDES, scaled
from tests.importers.tflite.writer import Writer, assert_same, fed, floats, weights
from tests.support.nnfw import Refused, Session

IMAGE = (1, 5, 9, 6)


def conv(writer, x, **options):
    filters, bias = writer.constant(weights(6, 3, 3, 6) / 8), writer.constant(weights(6))
    return call(writer, "CONV_2D", x, filters, bias, shape=IMAGE, **STRIDES, **options)


def apply(writer, kind, *inputs, **options):
    return call(writer, kind, *inputs, shape=IMAGE, **options)


def flat(writer, x):
    return call(writer, "RESHAPE", x, writer.constant([270]), shape=[270])


def pad(writer, x, *widths):
    return call(writer, "PAD", x, writer.constant(np.reshape(widths, (4, 2)).tolist()), shape=IMAGE)


# Each takes a writer and its input, and gives the outputs.
GRAPHS = {
    "residual": lambda w, x: [apply(w, "RELU6", apply(w, "ADD", x, conv(w, x)))],
    "late residual": lambda w, x: [apply(w, "ADD", conv(w, x), apply(w, "NEG", conv(w, x)), fusedActivationFunction=1)],
    "two residuals": lambda w, x: [apply(w, "ADD", apply(w, "ADD", conv(w, x), x), x)],
    "residual after a clamp": lambda w, x: [apply(w, "ADD", conv(w, x, fusedActivationFunction=1), x)],
    "two clamps": lambda w, x: [apply(w, "RELU6", apply(w, "RELU_N1_TO_1", conv(w, x)))],
    "broadcast sum": lambda w, x: [apply(w, "ADD", conv(w, x), w.input(floats(6)))],
    "sum with itself": lambda w, x: [apply(w, "ADD", y := conv(w, x), y)],
    "output in a chain": lambda w, x: [y := conv(w, x), apply(w, "RELU", y)],
    "views as outputs": lambda w, x: [flat(w, y := conv(w, x)), y, flat(w, flat(w, x))],
    "view outlives its source": lambda w, x: [
        call(w, "SUB", flat(w, conv(w, x)), flat(w, conv(w, conv(w, x))), shape=[270])
    ],
    "padding": lambda w, x: [apply(w, "ADD", x, conv(w, pad(w, conv(w, x), 0, 0, 2, 0, 1, 1, 0, 0), padding=1))],
    "padding twice": lambda w, x: [conv(w, pad(w, x, 0, 0, 0, 1, 1, 0, 0, 0))],
    "padding beyond the window": lambda w, x: [conv(w, pad(w, x, 0, 0, 2, 0, 0, 0, 0, 0))],
    "padded batch": lambda w, x: [conv(w, pad(w, x, 1, 0, 1, 1, 0, 0, 0, 0))],
    "padding as an output": lambda w, x: [conv(w, y := pad(w, x, 0, 0, 1, 0, 0, 0, 0, 0)), y],
    "constant output": lambda w, x: [conv(w, w.constant(weights(*IMAGE))), apply(w, "NEG", x)],
}


@pytest.mark.parametrize("reference", [0, 1])
@pytest.mark.parametrize("name", GRAPHS)
def test_fusion_and_views_keep_the_result(name, reference, nnfw, tmp_path):
    writer = Writer()
    writer.graph.outputs = GRAPHS[name](writer, writer.input(floats(*IMAGE)))
    assert_same(
        Session(nnfw, writer.save(tmp_path), REFERENCE_KERNELS=reference).run(writer.arrays), writer.run(tmp_path)
    )


def test_a_variable_is_initialised_once_changed_in_branches_and_reset(nnfw, tmp_path):
    session = Session(nnfw, counting_model().save(tmp_path))
    for _ in range(2):
        runs = [[y.tolist() for y in session.run([np.float32([10, 20]), grow])] for grow in (True, False, True)]
        assert runs == [[[1, 2], [11, 22]], [[11, 22], [-11, -22]], [[11, 22], [-1, -2]]]
        session.call("reset_state")


def fibonacci(grows=False):
    """(a, b, n, step) becomes (b, a + b, n - step, step) while n > 0."""
    main = Writer()
    (condition, condition_index), (body, body_index) = subgraph(main), subgraph(main)
    starts, (*_, left, _), (a, b, n, step) = ([w.input(fed([0])) for _ in range(4)] for w in (main, condition, body))
    condition.graph.outputs = [call(condition, "GREATER", left, condition.constant([0]), dtype=bool)]
    total = call(body, "CONCATENATION" if grows else "ADD", a, b, dtype=np.int32)
    body.graph.outputs = [b, total, call(body, "SUB", n, step, dtype=np.int32), step]
    main.graph.outputs = [main.tensor(np.int32, [1]) for _ in starts]
    main.operator("WHILE", starts, main.graph.outputs, condSubgraphIndex=condition_index, bodySubgraphIndex=body_index)
    return main


def test_a_loop_swaps_and_keeps_its_values(nnfw, tmp_path):
    session = Session(nnfw, fibonacci().save(tmp_path))
    for steps, pair in (0, [0, 1]), (1, [1, 1]), (2, [1, 2]), (11, [89, 144]):
        assert [y.item() for y in session.run(np.int32([[0], [1], [steps], [1]]))] == [*pair, 0, 1]


def calling_itself():
    main = counting_model()
    main.graph.operators[0].builtinOptions.initSubgraphIndex = 1
    main.model.subgraphs[1].operators.append(main.graph.operators[0])
    return main


def doubling_calls():
    main = writer = Writer()
    for _ in range(25):
        inner, index = subgraph(main)
        for _ in range(2):
            writer.operator("CALL_ONCE", [], [], initSubgraphIndex=index)
        writer = inner
    return main


def edited(edit):
    writer = Writer()
    writer.graph.outputs = [apply(writer, "NEG", apply(writer, "ABS", writer.input(floats(*IMAGE))))]
    edit(writer.graph)
    return writer


REFUSED = {
    "read before it has a value": lambda: edited(lambda graph: graph.operators.reverse()),
    "already has a value": lambda: edited(lambda graph: graph.operators.append(graph.operators[0])),
    "there is no tensor 7": lambda: edited(lambda graph: graph.outputs.append(7)),
    "cannot take 2 inputs": lambda: edited(lambda graph: graph.operators[0].inputs.append(0)),
    "over 2\\^31 elements": lambda: edited(lambda graph: graph.tensors[0].shape.append(2**30)),
    "zero point 200 is out of range": lambda: edited(
        lambda graph: vars(graph.tensors[0]).update(type=9, quantization=scaled(1, 200))
    ),
    "'total' is read before it is assigned": lambda: counting_model(initialised=False),
    "shapes cannot change": lambda: fibonacci(grows=True),
    "too deeply": calling_itself,
    "too often": doubling_calls,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_graph_is_refused(message, nnfw, tmp_path):
    with pytest.raises(Refused, match=message):
        Session(nnfw, REFUSED[message]().save(tmp_path)).prepare()
