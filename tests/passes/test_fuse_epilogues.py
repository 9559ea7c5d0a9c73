import numpy as np
import pytest

from nnc import ops
from nnc.passes import run_passes
from tests.support.graphs import checked, conv, kinds, noise, tensor

X = tensor(1, 4, 4, 3)
WINDOW = ops.Window.of([2, 2])

CORES = {
    "Conv": conv(X, 3),
    "MaxPool": ops.MaxPool(WINDOW)(X),
    "AveragePool": ops.AveragePool(WINDOW)(X),
    "Resize": ops.resize(X, {1: ops.Taps.linear(np.arange(8) / 2)}),
    "Normalize": ops.Normalize((3,), 1e-3)(X),
    "MatMul": ops.MatMul()(X, tensor(3, 3, name="b")),
}


def fused(*results):
    return kinds(checked(run_passes, *results))


@pytest.mark.parametrize(("kind", "core"), CORES.items(), ids=CORES)
def test_core_takes_an_epilogue(kind, core):
    assert fused(ops.swish(ops.PRelu(core, noise(3)))) == f"{kind}+"


def test_residual_sum_joins_the_main_branch():
    main, shortcut = conv(ops.relu(conv(X, 2, name="first")), 5, name="main"), conv(X, 5, name="shortcut")
    for y in ops.Add(main, shortcut), ops.Add(shortcut, main):
        nodes = checked(run_passes, ops.relu(y)).nodes
        assert [node.name for node in nodes if isinstance(node.op, ops.Fused)] == ["first", "main"]


def test_what_cannot_be_an_epilogue():
    y = conv(X, 3)
    assert fused(ops.Tanh(y), y) == "Conv Tanh"
    assert fused(ops.Max(y, noise(4, 1))) == "Conv Max"
    assert fused(ops.Cast("i4")(y)) == "Conv Cast"
    assert fused(ops.Tanh(ops.Softmax(3)(X))) == "Softmax Tanh"


def test_activation_moves_up_through_a_head():
    heads = [ops.reshape(ops.relu(conv(X, channels)), (1, -1, 2)) for channels in (2, 4)]
    assert fused(ops.swish(ops.Add(ops.concat(heads, 1), noise(2)))) == "Conv+ Reshape Conv+ Reshape Concat"


def test_residual_moves_up_through_a_reshape():
    y = ops.Add(ops.reshape(conv(X, 3), (16, 3)), tensor(16, 3, name="skip"))
    assert fused(y) == "Reshape Conv+ Reshape"


def test_activation_stays_where_it_would_need_more_loops():
    assert fused(ops.Tanh(ops.concat([conv(X, 2), X], 3))) == "Conv Concat Tanh"
    assert fused(ops.Max(ops.reshape(conv(X, 3), (6, 8)), noise(8))) == "Conv Reshape Max"


def test_activation_moves_into_the_phases_of_a_transposed_conv():
    y = ops.ConvTranspose(ops.Window.of([3, 3], [2, 2]))(X, noise(5, 3, 3, 3), noise(5))
    assert fused(ops.PRelu(y, noise(1, 5))) == "Conv+ Conv+ Conv+ Conv+ Concat Reshape Transpose Reshape Slice"
