"""A constant that is used twice is stored once."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.ir import Size
from tests.support.graphs import graph_of, tensor

RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(1001, 64)).astype(np.float32)
SCALE, SHIFT = RANDOM.normal(size=(2, 64)).astype(np.float32) / 4
BIAS = RANDOM.normal(size=1001).astype(np.float32)


def tied_embedding(length=7):
    """The exporter stored the transpose as a second tensor, and a scale before it could fold into it."""
    words = ops.Gather(0)(TABLE, tensor(1, length, dtype=np.int64))
    return graph_of(ops.MatMul()(ops.Add(ops.Mul(ops.Tanh(words), SCALE), SHIFT), TABLE.T.copy()), words)


def tied_embedding_of_any_length():
    return tied_embedding(Size("length", 1, 128).extent)


def one_matrix_on_few_rows_and_many():
    few, many = (ops.MatMul()(tensor(rows, 64, name=f"x{rows}"), TABLE.T) for rows in (1, 50))
    return graph_of(ops.Add(few, BIAS), ops.Sub(many, BIAS))


def one_operand_in_two_layouts():
    return graph_of(ops.Add(tensor(1001, 64), TABLE), ops.Mul(tensor(64064, name="flat"), TABLE.reshape(-1).copy()))


MODELS = [tied_embedding_of_any_length, one_matrix_on_few_rows_and_many, one_operand_in_two_layouts, tied_embedding]


@pytest.mark.parametrize("target", ["scalar", "x86-64-v3", "x86-64-v4", "odroid-xu4"])
@pytest.mark.parametrize("optimize", ["speed", "size", "memory"])
@pytest.mark.parametrize("model", MODELS)
def test_it_is_stored_once(model, optimize, target):
    assert Pipeline.of(target=target, optimize=optimize).lower(model()).weights.size < 1.1 * TABLE.nbytes


@pytest.mark.parametrize("model", MODELS[:2])
def test_each_user_still_gets_its_own_result(model, tmp_path):
    graph = model()
    words = np.array([[0, 1000, -1, -1001, 63, 64, 993]])
    inputs = [RANDOM.normal(size=x.shape).astype(x.dtype) if x.dtype.kind == "f" else words for x in graph.inputs]
    with nnc.compile(graph, tmp_path).session() as session:
        for actual, expected in zip(session.run(inputs), nnc.Interpreter(graph).run(inputs), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_tables_that_differ_in_one_element_stay_apart():
    other = TABLE.copy()
    other[500, 33] += 1
    graph = graph_of(ops.MatMul()(ops.Gather(0)(TABLE, tensor(7, dtype=np.int64)), other.T))
    assert Pipeline.of().lower(graph).weights.size > 2 * TABLE.nbytes


def test_tables_that_differ_in_the_sign_of_a_zero_stay_apart():
    first, second = TABLE.copy(), TABLE.copy()
    first[500, 33], second[500, 33] = 0.0, -0.0
    graph = graph_of(ops.MatMul()(ops.Gather(0)(first, tensor(7, dtype=np.int64)), second.T))
    assert Pipeline.of().lower(graph).weights.size > 2 * TABLE.nbytes
