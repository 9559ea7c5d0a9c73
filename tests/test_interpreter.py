import numpy as np
import pytest

from nnc import ops
from nnc.errors import Error
from nnc.interpreter import Interpreter
from nnc.ir import Graph, constant
from tests.support.graphs import graph_of, tensor


def test_outputs_come_in_order_and_share_no_memory():
    x, given = tensor(2), np.array([1, -2], np.float32)
    doubled = ops.Add(x, x)
    graph = Graph([x], {"b": doubled, "a": x, "again": doubled, "fixed": constant([7])})
    results = Interpreter(graph).run({"x": given})
    assert [result.tolist() for result in results] == [[2, -4], [1, -2], [2, -4], [7]]
    assert not np.shares_memory(results[0], results[2]) and not np.shares_memory(results[1], given)


def test_trace_yields_every_layer():
    graph = graph_of(ops.Neg(ops.Add(tensor(), 1, name="add"), name="neg"))
    traced = [(value.producer.name, array.item()) for value, array in Interpreter(graph).trace([2.0])]
    assert traced == [("add", 3), ("neg", -3), ("y0", -3)]


def test_failure_names_its_layer():
    graph = graph_of(ops.Gather(0)(np.zeros(3), tensor(dtype=np.int32), name="lookup"))
    with pytest.raises(Error, match="layer 'lookup': the index 3 is out of range"):
        Interpreter(graph).run([3])
