from nnc import ops
from nnc.passes.hoist_rows import hoist_rows
from tests.support.graphs import checked, conv, noise, tensor


def rows_of_layers(graph):
    return [node.output.shape[1] for node in graph.nodes if isinstance(node.op, ops.Conv | ops.MatMul)]


def last(x):
    return ops.slice_axes(x, {1: slice(-1, None)})


def test_the_last_row_is_followed_through_a_residual_block_and_up_to_what_mixes_rows():
    x = conv(tensor(2, 6, 4), 4, [3], pads=[(1, 1)])
    x = ops.Add(x, conv(ops.swish(conv(ops.Normalize((2,), 1e-5)(x), 8, [1])), 4, [1]))
    logits = ops.MatMul()(ops.Mul(ops.Softmax(2)(x), noise(6, 1)), noise(4, 9))
    graph = checked(hoist_rows, last(ops.reshape(logits, (2, 6, 3, 3))))
    assert rows_of_layers(graph) == [6, 1, 1, 1]


def test_rows_that_something_else_needs_stay():
    x = conv(tensor(1, 6, 4), 4, [1])
    assert rows_of_layers(checked(hoist_rows, last(conv(x, 3, [1])), x)) == [6, 1]
    assert rows_of_layers(checked(hoist_rows, last(ops.Softmax(1)(x)))) == [6]
    assert rows_of_layers(checked(hoist_rows, last(ops.reshape(x, (1, 4, 6))))) == [6]
