import numpy as np
import pytest

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.ir import Graph, TensorType, constant, format_graph, verify_graph
from nnc.ir.inspection import BrokenGraph
from tests.support.graphs import graph_of, kinds, tensor


def test_constants_fold_as_they_are_built():
    assert ops.Add(constant([1, 2], np.int8), 3).data.tolist() == [4, 5]
    assert ops.Neg(tensor(0, 3)).data.shape == (0, 3)


def test_python_number_takes_the_type_of_the_tensor():
    assert ops.Mul(2, tensor(3, dtype=np.int16)).dtype == np.int16


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [((-1,), "f4", InvalidModel), ((2**16, 2**15), "f4", Unsupported), ((), "c8", Unsupported)],
)
def test_impossible_types_are_refused(shape, dtype, error):
    with pytest.raises(error):
        TensorType(shape, dtype)


def test_replacing_a_value_drops_what_only_it_needed():
    graph = graph_of(ops.Tanh(ops.Exp(ops.Neg(tensor(2)))))
    copy, (x,), (neg, exp, *_) = graph.copy(), graph.inputs, graph.nodes
    (added,) = graph.replace(exp.output, ops.Abs(x))
    verify_graph(graph)
    assert (kinds(graph), kinds(copy)) == ("Abs Tanh", "Neg Exp Tanh")
    assert x.users == [added] and neg not in graph


def test_order_finishes_one_branch_before_the_next():
    x = tensor(2)
    assert kinds(graph_of(ops.Add(ops.Exp(ops.Neg(x)), ops.Tanh(ops.Abs(x))))) == "Neg Exp Abs Tanh Add"


def test_verifier_finds_faults():
    with pytest.raises(BrokenGraph, match="not defined"):
        verify_graph(Graph([], {"y": ops.Neg(tensor(2))}))
    graph = graph_of(ops.Neg(tensor(2)))
    graph.inputs[0].users.clear()
    with pytest.raises(BrokenGraph, match="users"):
        verify_graph(graph)
    graph.nodes[0].op = ops.Cast(np.int32)
    with pytest.raises(BrokenGraph, match="results should be"):
        verify_graph(graph)


def test_text_form():
    assert format_graph(graph_of(ops.Softmax(1)(ops.Add(tensor(2, 3), 1), name="head"))).splitlines() == [
        "%0: float32[2x3] = input 'x'",
        "%1: float32[2x3] = Add(%0, 1.0)",
        "%2: float32[2x3] = Softmax<axis=1>(%1)  # 'head'",
        "output 'y0' = %2",
    ]
