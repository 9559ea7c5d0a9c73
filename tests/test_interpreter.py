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


def test_running_out_of_memory_names_its_layer(monkeypatch):
    graph = graph_of(ops.Gather(0)(np.zeros(3), tensor(dtype=np.int32), name="lookup"))
    monkeypatch.setattr(ops.Gather, "evaluate", lambda *_: np.empty(2**62, np.uint8))
    with pytest.raises(Error, match="layer 'lookup': the interpreter ran out of memory"):
        Interpreter(graph).run([0])


@pytest.mark.parametrize("pool", [ops.MaxPool, ops.AveragePool])
def test_padding_beyond_any_tensor_is_refused(pool):
    window = ops.Window.of([1] * 3, strides=[2**28] * 3, pads=[(2**28, 0)] * 3)
    with pytest.raises(Error, match=r"layer 'pool': .* more than 2147483647 elements"):
        Interpreter(graph_of(pool(window)(tensor(1, 1, 1, 1, 1), name="pool"))).run([np.ones([1] * 5)])
