import numpy as np
import pytest

from nnc import ops
from nnc.ops import Add, Div, Mul, Sub, Window
from nnc.passes.simplify import simplify
from tests.support.graphs import checked, conv, kinds, noise, tensor


def cut(x, *bounds, axis=1):
    return ops.slice_axes(x, {axis: slice(*bounds)})


def swap(x):
    return ops.transpose(x, (1, 0))


def cast(x, *dtypes):
    for dtype in dtypes:
        x = ops.Cast(dtype)(x)
    return x


ROW = ((0, 0), (1, 2))

CASES = {
    "neutral operands": (lambda x: Div(Sub(Mul(1, Add(x, np.zeros(6, "f"))), 0), 1), ""),
    "infinite bounds": (lambda x: ops.clip(x, -np.inf, np.inf), ""),
    "neutral operand that broadcasts": (lambda x: Add(cut(x, 1), np.zeros((2, 6), "f")), "Slice Broadcast"),
    "zero minus x": (lambda x: Sub(0, x), "Sub"),
    "times zero": (lambda x: Mul(x, 0), "Mul"),
    "x minus x": (lambda x: Sub(x, x), "Sub"),
    "constant condition": (lambda x: ops.Where(np.array(False), ops.Neg(x), x), ""),
    "casts that lose nothing": (lambda x: cast(x, "f4", "f8", "f4"), ""),
    "casts that round": (lambda x: cast(x, "f2", "f4"), "Cast Cast"),
    "first power": (lambda x: ops.Pow(x, 1), ""),
    "square": (lambda x: ops.Pow(x, 2), "Mul"),
    "cube": (lambda x: ops.Pow(x, 3), "Mul Mul"),
    "root": (lambda x: ops.Pow(x, 0.5), "Sqrt"),
    "reciprocal": (lambda x: ops.Pow(x, -1), "Div"),
    "other power": (lambda x: ops.Pow(x, 1.5), "Pow"),
    "division": (lambda x: Div(x, 3), "Mul"),
    "division by zero": (lambda x: Div(x, 0), "Div"),
    "division by a subnormal": (lambda x: Div(Mul(x, 1e-30), 1e-42), "Mul Div"),
    "division of integers": (lambda x: Div(cast(x, "i1"), 2), "Cast Div"),
    "division before rounding": (lambda x: ops.Floor(swap(Div(x, 41))), "Div Transpose Floor"),
    "exact division before rounding": (lambda x: ops.Floor(Div(x, 4)), "Mul Floor"),
    "broadcast operand": (lambda x: Add(x, ops.broadcast_to(cut(x, 1), x.shape)), "Slice Add"),
    "broadcast of all operands": (lambda x: ops.Neg(ops.broadcast_to(x, (3, 2, 6))), "Neg Broadcast"),
    "common subexpression": (lambda x: Add(ops.relu(Add(x, 2)), ops.relu(Add(x, 2))), "Add Max Add"),
    "different constants": (lambda x: Add(Mul(x, 0.0), Mul(x, -0.0)), "Mul Mul Add"),
    "constant after a rewrite": (lambda x: ops.Exp(cut(ops.concat([x, ops.Neg(noise(2, 2))], 1), 6, 8)), ""),
    "reshapes": (lambda x: ops.reshape(ops.reshape(x, (3, 4)), (12,)), "Reshape"),
    "transposes": (lambda x: swap(swap(x)), ""),
    "slices": (lambda x: cut(cut(x, None, None, -1), 1, None, 2), "Slice"),
    "reversed twice": (lambda x: cut(cut(x, None, None, -1), None, None, -1), ""),
    "pads": (lambda x: ops.pad(ops.pad(x, ROW, fill=2), ROW, fill=2), "Pad"),
    "pads of two fills": (lambda x: ops.pad(ops.pad(x, ROW), ROW, fill=2), "Pad Pad"),
    "crop of a pad": (lambda x: cut(ops.pad(x, ROW), 1, 7), ""),
    "crop into a pad": (lambda x: cut(ops.pad(x, ROW), 1, 8), "Pad Slice"),
    "concats": (lambda x: ops.concat([ops.concat([ops.concat([x, x], 1), x], 1), x], 1), "Concat"),
    "concats on two axes": (lambda x: ops.concat([ops.concat([x, x], 0)] * 2, 1), "Concat Concat"),
    "slice of one part": (lambda x: cut(ops.concat([ops.Neg(x), x], 1), 9, 5, -1), "Slice"),
    "split and joined": (lambda x: ops.concat(ops.split(x, 1, [2, 4]), 1), ""),
    "split and swapped": (lambda x: ops.concat(ops.split(x, 1, [3, 3])[::-1], 1), "Slice Slice Concat"),
    "even gather": (lambda x: ops.Gather(1)(x, np.array([-2, 2, 0])), "Slice"),
    "scalar gather": (lambda x: ops.Gather(1)(x, np.array(-1)), "Slice Reshape"),
    "uneven gather": (lambda x: ops.Gather(1)(x, np.array([0, 1, 3])), "Gather"),
    "reduction of one element": (lambda x: ops.Reduce("sum", (1,))(cut(x, 1)), "Slice"),
}


@pytest.mark.parametrize(("build", "expected"), CASES.values(), ids=CASES)
def test_rule(build, expected):
    awkward = np.array([[np.inf, -np.inf, np.nan, 0, 41, -41], noise(6)], np.float32)
    assert kinds(checked(simplify, build(tensor(2, 6)), arrays=[awkward])) == expected


@pytest.mark.parametrize("pool", [ops.MaxPool, ops.AveragePool])
def test_pools_that_need_no_window(pool):
    x = tensor(2, 3, 4, 5)
    assert kinds(checked(simplify, pool(Window.of([3, 4]))(x))) == "Reduce"
    assert kinds(checked(simplify, pool(Window.of([1, 1], [2, 2]))(x))) == "Slice"
    assert kinds(checked(simplify, pool(Window.of([3, 4], pads=[(1, 0), (0, 0)]))(x))) == pool.__name__


def test_conv_over_the_whole_map_is_dense():
    graph = checked(simplify, conv(tensor(2, 3, 4, 5), 6, [3, 4]))
    assert kinds(graph) == "Reshape Conv"
    assert graph.nodes[1].op.window.is_pointwise


@pytest.mark.parametrize(
    ("extents", "window", "kernel"),
    [
        ((1, 9), {"pads": [(1, 1), (2, 2)]}, (1, 5)),
        ((2, 2), {"pads": [(1, 1), (2, 2)]}, (3, 3)),
        ((4, 2), {"pads": [(1, 1), (2, 1)], "strides": [2, 2]}, (3, 2)),
        ((3, 4), {"pads": [(6, 6), (8, 0)], "dilations": [6, 2]}, (1, 2)),
        ((1, 5), {"pads": [(5, 0), (0, 0)], "strides": [9, 1]}, (1, 5)),
    ],
)
def test_taps_that_meet_only_padding_are_dropped(extents, window, kernel):
    graph = checked(simplify, conv(tensor(2, *extents, 3), 4, [3, 5], **window))
    assert graph.nodes[0].op.window.kernel == kernel


def test_long_runs_of_single_elements_are_sliced():
    x = tensor(2, 50)
    assert kinds(checked(simplify, ops.pad(x, [(0, 0), (3, 9)], "reflect"))) == "Slice Slice Slice Concat"
    assert kinds(checked(simplify, ops.pad(x, [(0, 0), (3, 9)], "edge"))) == "Gather"
    assert kinds(checked(simplify, ops.pad(swap(x), [(3, 9), (0, 0)], "reflect"))) == "Transpose Gather"


def test_constant_matrix_is_a_dense_layer_and_is_not_copied():
    x, matrix = tensor(2, 3, 40), noise(40, 50)
    graph = checked(simplify, ops.MatMul()(x, matrix), ops.MatMul()(ops.Neg(x), matrix))
    first, second = (node.inputs[1] for node in graph.nodes if isinstance(node.op, ops.Conv))
    assert first is second and np.shares_memory(first.data, matrix)
    assert kinds(checked(simplify, ops.MatMul()(x, noise(2, 40, 5)))) == "MatMul"


def moments(x, axes, variance_axes=None):
    mean = ops.Reduce("mean", axes)(x)
    return mean, ops.Sqrt(Add(ops.Reduce("mean", variance_axes or axes)(ops.Pow(Sub(x, mean), 2)), 1e-3))


def test_spelled_out_layer_norm():
    x = tensor(2, 3, 8)
    mean, deviation = moments(x, (2,))
    assert kinds(checked(simplify, Div(Sub(x, mean), deviation))) == "Normalize"
    assert kinds(checked(simplify, Mul(Div(1, deviation), Sub(x, mean)))) == "Normalize"
    factor = Mul(Div(1, deviation), noise(8))
    assert kinds(checked(simplify, Add(Mul(x, factor), Sub(noise(8), Mul(mean, factor))))) == "Normalize Mul Add"


@pytest.mark.parametrize(("axes", "variance_axes"), [((2,), (1,)), ((0, 2), None)])
def test_what_only_resembles_a_layer_norm_kernel(axes, variance_axes):
    x = tensor(2, 3, 8)
    mean, deviation = moments(x, axes, variance_axes)
    graph = checked(simplify, Div(Sub(x, mean), deviation))
    assert not any(isinstance(node.op, ops.Normalize) and node.op.centres for node in graph.nodes)


@pytest.mark.parametrize(("strides", "dilates"), [([1, 1], True), ([2, 1], False)])
def test_conv_between_space_to_batch_and_back(strides, dilates):
    woven = ops.reshape(tensor(2, 8, 12, 3), (2, 4, 2, 4, 3, 3))
    y = conv(ops.reshape(ops.transpose(woven, (2, 4, 0, 1, 3, 5)), (12, 4, 4, 3)), 5, [3, 2], strides=strides)
    y = ops.transpose(ops.reshape(y, (2, 3, 2, *y.shape[1:])), (2, 3, 0, 4, 1, 5))
    assert (kinds(checked(simplify, ops.reshape(y, (2, -1, 9, 5)))) == "Conv") == dilates
