"""Subgraphs and variables, in files that are written without TensorFlow."""

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.errors import InvalidModel
from nnc.ir import all_nodes
from nnc.ops import IntegerConv
from nnc.ops.control import Loop
from tests.importers.tflite.writer import Fed, Writer, assert_same, circle, floats, ints, table

STEPS = 5


def subgraph(main):
    """A writer for a further subgraph of the same model, and its index."""
    inner = Writer()
    inner.model = main.model
    main.model.subgraphs.append(inner.graph)
    return inner, len(main.model.subgraphs) - 1


def call(writer, kind, *inputs, dtype=np.float32, shape=(), **options):
    result = writer.tensor(dtype, shape)
    writer.operator(kind, list(inputs), [result], **options)
    return result


def handle(writer):
    result = writer.tensor(np.float32, type=circle.TensorType.TensorType.RESOURCE)
    writer.operator("VAR_HANDLE", [], [result], sharedName="total", container="")
    return result


def counting_model(initialised=True):
    """A variable that starts at [1, 2]. A run adds x to it if `grow`, and else negates it."""
    main = Writer()
    x, grow = main.input(floats(2)), main.input(Fed(np.array(True)))
    once, once_index = subgraph(main)
    if initialised:
        once.operator("ASSIGN_VARIABLE", [handle(once), once.constant(np.float32([1, 2]))], [])
    main.operator("CALL_ONCE", [], [], initSubgraphIndex=once_index)
    branches = [subgraph(main), subgraph(main)]
    for (branch, _), kind in zip(branches, ("ADD", "NEG"), strict=True):
        given, variable = branch.input(floats(2)), handle(branch)
        old = call(branch, "READ_VARIABLE", variable, shape=[2])
        new = call(branch, kind, *[old, given][: 1 + (kind == "ADD")], shape=[2])
        branch.operator("ASSIGN_VARIABLE", [variable, new], [])
        branch.graph.outputs.append(call(branch, "ABS", old, shape=[2]))
    before = call(main, "IF", grow, x, shape=[2], thenSubgraphIndex=branches[0][1], elseSubgraphIndex=branches[1][1])
    main.graph.outputs += [before, call(main, "READ_VARIABLE", handle(main), shape=[2])]
    return main


def test_a_resource_variable_is_initialised_once_and_changed_in_branches(tmp_path):
    graph = counting_model().load(tmp_path)
    interpreter, x = nnc.Interpreter(graph), np.float32([10, 20])
    runs = [[y.tolist() for y in interpreter.run([x, np.array(grow)])] for grow in (True, False, True)]
    assert runs == [[[1, 2], [11, 22]], [[11, 22], [-11, -22]], [[11, 22], [-1, -2]]]


def test_verify_compares_several_runs_with_litert(tmp_path):
    main = counting_model()
    main.run_litert()  # Skips if it is missing.
    report = nnc.verify(main.load(tmp_path), main.arrays)
    assert report.passed and len(report.comparisons) == 2 and "last of 3 runs" in report.notes[0]


def test_a_call_runs_its_subgraph(tmp_path):
    main = Writer()
    inner, index = subgraph(main)
    inner.graph.outputs.append(call(inner, "SUB", inner.input(floats(2)), inner.input(floats(2)), shape=[2]))
    a, b = main.input(floats(2)), main.input(floats(2))
    main.graph.outputs.append(call(main, "CALL", b, a, shape=[2], subgraph=index))
    (y,) = nnc.Interpreter(main.load(tmp_path)).run([np.float32([1, 2]), np.float32([10, 20])])
    assert y.tolist() == [9, 18]


def test_a_variable_without_a_value_is_refused(tmp_path):
    with pytest.raises(InvalidModel, match="'total' is read before anything gives it a value"):
        counting_model(initialised=False).load(tmp_path)


@pytest.mark.parametrize("index", [0, 9])
def test_a_wrong_subgraph_is_refused(index, tmp_path):
    main = counting_model()
    main.graph.operators[1].builtinOptions.elseSubgraphIndex = index
    with pytest.raises(InvalidModel, match=f"cannot run subgraph {index}"):
        main.load(tmp_path)


def test_a_quantized_variable_tensor_starts_at_its_zero_point(tmp_path):
    main = Writer()
    grid = table("QuantizationParameters", scale=[0.5], zeroPoint=[-7])
    kept = main.tensor(np.int8, [3], isVariable=True, quantization=grid)
    main.graph.outputs.append(call(main, "DEQUANTIZE", kept, shape=[3]))
    main.operator("QUANTIZE", [main.input(Fed(np.float32([1, 2, 3])))], [kept])
    interpreter = nnc.Interpreter(main.load(tmp_path))
    assert [interpreter.run(main.arrays)[0].tolist() for _ in range(2)] == [[0, 0, 0], [1, 2, 3]]


def test_a_quantized_layer_in_a_branch_computes_in_integers(tmp_path):
    def grid(scale, zero_point=0):
        return {"quantization": table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])}

    main, x = Writer(), ints(2, 8, low=-128, high=128, dtype=np.int8)
    branches = [subgraph(main), subgraph(main)]
    for branch, _ in branches:
        given, weights = branch.input(x, **grid(0.5, 3)), branch.constant(ints(4, 8, dtype=np.int8).array, **grid(0.25))
        branch.graph.outputs.append(branch.tensor(np.int8, [2, 4], **grid(3.0, -1)))
        branch.operator("FULLY_CONNECTED", [given, weights, -1], branch.graph.outputs)
    operands = [main.input(Fed(np.array(False))), main.input(x, **grid(0.5, 3))]
    main.graph.outputs.append(main.tensor(np.int8, [2, 4], **grid(3.0, -1)))
    main.operator("IF", operands, main.graph.outputs, thenSubgraphIndex=1, elseSubgraphIndex=2)

    graph = nnc.load(main.save(tmp_path))
    assert sum(isinstance(node.op, IntegerConv) for node in all_nodes(graph)) == 2
    (got,), (want,) = nnc.Interpreter(Pipeline.of().run_passes(graph)).run(main.arrays), main.run_litert()
    assert np.abs(got.astype(int) - want).max() <= 1 < np.ptp(want.astype(int))


def write_by_slices(body, rows, index, following, row):
    def vector(scalar, second):
        first = call(body, "RESHAPE", scalar, body.constant([1]), dtype=np.int32, shape=[1])
        return call(body, "CONCATENATION", first, body.constant([second]), dtype=np.int32, shape=[2], axis=0)

    before = call(body, "SLICE", rows, body.constant([0, 0]), vector(index, -1), shape=[1, 2])
    after = call(body, "SLICE", rows, vector(following, 0), body.constant([-1, -1]), shape=[1, 2])
    body.graph.tensors[before].shapeSignature = body.graph.tensors[after].shapeSignature = [-1, 2]
    return call(body, "CONCATENATION", before, row, after, shape=[STEPS, 2], axis=0)


def write_by_update(body, rows, index, following, row):
    start = call(body, "PACK", index, body.constant(0), dtype=np.int32, shape=[2], valuesCount=2)
    return call(body, "DYNAMIC_UPDATE_SLICE", rows, row, start, shape=[STEPS, 2])


@pytest.mark.parametrize("write", [write_by_slices, write_by_update])
def test_a_loop_collects_one_row_a_step(write, tmp_path):
    """Running sums of all rows but the last."""
    main = Writer()
    (condition, condition_index), (body, body_index) = subgraph(main), subgraph(main)
    carried = [Fed(np.array(0, np.int32)), floats(1, 2), floats(STEPS, 2), floats(STEPS, 2)]
    index, *_ = map(condition.input, carried)
    condition.graph.outputs.append(call(condition, "LESS", index, condition.constant(STEPS - 1), dtype=bool))
    index, total, x, rows = map(body.input, carried)
    following = call(body, "ADD", index, body.constant(1), dtype=np.int32)
    total = call(body, "ADD", total, call(body, "GATHER", x, index, shape=[2]), shape=[1, 2])
    body.graph.outputs += [following, total, x, write(body, rows, index, following, total)]
    results = [main.tensor(each.array.dtype, each.array.shape) for each in carried]
    operands = [main.constant(0), *map(main.input, carried[1:])]
    main.operator("WHILE", operands, results, condSubgraphIndex=condition_index, bodySubgraphIndex=body_index)
    main.graph.outputs += [results[0], results[3]]

    graph = Pipeline.of().run_passes(main.load(tmp_path))
    assert_same(nnc.Interpreter(graph).run(main.arrays), main.run_litert())
    assert_same(main.run(tmp_path), main.run_litert())
    (loop,) = (node.op for node in graph.nodes if isinstance(node.op, Loop))
    assert max(value.size for node in all_nodes(loop.body) for value in node.inputs) == 2
