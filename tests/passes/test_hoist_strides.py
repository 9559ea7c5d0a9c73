import pytest

from nnc import ops
from nnc.passes.resolution import hoist_strides
from tests.support.graphs import checked, conv, kinds, noise, tensor


def block(x):
    return ops.relu(ops.Add(x, conv(ops.swish(conv(x, 2, [3, 3], pads=[(1, 1)] * 2)), x.shape[-1])))


def strides(graph):
    return [node.op.window.strides[0] for node in graph.nodes if isinstance(node.op, ops.Conv)]


@pytest.mark.parametrize("extent", [6, 7])
def test_stride_moves_up_to_the_first_real_window(extent):
    y = ops.Mul(block(tensor(1, extent, extent, 4)), noise(extent, 1))
    graph = checked(hoist_strides, conv(y, 3, strides=[2, 2]), conv(y, 5, strides=[2, 2]))
    assert strides(graph) == [2, 1, 1, 1]
    assert kinds(graph).count("Slice") == 1


def test_slice_becomes_a_stride():
    y = ops.slice_axes(ops.relu(conv(tensor(1, 9, 9, 2), 3, [2, 2], strides=[2, 1])), {1: slice(None, None, 2)})
    graph = checked(hoist_strides, y)
    assert (kinds(graph), strides(graph)) == ("Conv Max", [4])


def test_users_must_agree():
    y = block(tensor(1, 6, 6, 4))
    assert strides(checked(hoist_strides, conv(y, 3, strides=[2, 2]), conv(y, 3, strides=[3, 3]))) == [1, 1, 2, 3]
    assert strides(checked(hoist_strides, conv(y, 3, [2, 2], strides=[2, 2]))) == [1, 1, 2]


def test_stride_stays_if_no_window_gains():
    y = conv(ops.Add(tensor(1, 6, 6, 4), tensor(1, 6, 6, 4, name="other")), 3, strides=[2, 2])
    assert kinds(checked(hoist_strides, y)) == "Add Conv"
