"""The Circle writer, against the interpreter on the original graph. LiteRT checks that the file means the same."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Graph, Variable, placeholder
from nnc.ops import Window, bodies
from nnc.ops.fourier import FFT, InverseRealFFT, RealFFT
from tests.support.graphs import conv, graph_of, noise, random_graph, random_inputs, tensor
from tests.support.models import DIGITS, write_onnx
from tests.support.packages import Packaged, assert_close


def checked(graph, folder, arrays=None):
    arrays = random_inputs(graph) if arrays is None else arrays
    packaged, expected = Packaged(graph, folder), nnc.Interpreter(graph).run(arrays)
    assert_close(packaged.run(arrays), expected)
    assert_close(packaged.run_litert(arrays), expected)
    return packaged


def test_layers_are_folded_and_fused(tmp_path):
    text = """(float[1,3,8,8] x) => (float[1,4,4,4] y) {
        c = Conv<pads=[1,1,1,1]>(x, w)  n = BatchNormalization(c, g, b, b, g)  r = Clip(n, low, high)
        d = Conv<group=4, strides=[2,2], pads=[1,1,1,1]>(r, v)  y = Relu(d) }"""
    weights = {"w": noise(4, 3, 3, 3), "v": noise(4, 1, 3, 3), "g": noise(4) ** 2 + 1, "b": noise(4)}
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", text, **weights, low=np.float32(0), high=np.float32(6)))
    assert checked(graph, tmp_path).operators == ["TRANSPOSE", "CONV_2D", "PAD", "DEPTHWISE_CONV_2D", "TRANSPOSE"]


def resized(x, coordinates):
    return ops.resize(x, {1: ops.Taps.linear(coordinates), 2: ops.Taps.linear(coordinates)})


PADS = [(1, 1), (2, 0)]
CASES = {
    "grouped": lambda x: conv(x, 6, (3, 3), groups=2),
    "multiplier": lambda x: conv(x, 8, (3, 3), groups=4, dilations=(2, 1)),
    "line": lambda x: ops.relu(conv(ops.reshape(x, (2, 36, 4)), 3, (5,), strides=(2,))),
    "volume": lambda x: conv(ops.unsqueeze(x, [0]), 3, (2, 3, 3)),
    "transposed": lambda x: ops.ConvTranspose(Window.of((3, 3), (2, 2), pads=PADS))(x, noise(2, 3, 3, 4), noise(2)),
    "max pool": lambda x: ops.MaxPool(Window.of((3, 3), (2, 2), pads=PADS))(x),
    "dilated max pool": lambda x: ops.MaxPool(Window.of((2, 2), dilations=(2, 3), pads=PADS))(x),
    "average": lambda x: ops.AveragePool(Window.of((3, 3), (2, 2), pads=PADS))(x),
    "counted average": lambda x: ops.AveragePool(Window.of((3, 3), pads=[(1, 1)] * 2), ((1, 1),) * 2)(x),
    "dilated average": lambda x: ops.AveragePool(Window.of((2, 2), dilations=(2, 3), pads=PADS))(x),
    "bilinear": lambda x: resized(x, np.arange(12) / 2),
    "free resize": lambda x: resized(x, np.arange(9) * 0.7 - 0.3),
    "softmax": lambda x: ops.Softmax(1)(ops.Mul(x, 0.5)),
    "log softmax": lambda x: ops.Softmax(3, log=True)(x),
    "normalize": lambda x: ops.Normalize((1, 2), 1e-5)(x),
    "last maximum": lambda x: ops.ArgReduce(1, "max", last=True)(ops.Round(x)),
    "top": lambda x: ops.TopK(1, 3).apply(x)[1],
    "backwards": lambda x: ops.slice_axes(x, {1: slice(None, None, -2), 2: slice(4, 1, -1)}),
    "blocks": lambda x: ops.depth_to_space(x, (2, 2)),
    "gather": lambda x: ops.Gather(2)(x, np.int64([-1, 0, 2])),
    "any": lambda x: ops.Reduce("max", (3,))(ops.Xor(ops.Less(x, 0), ops.Less(x, 0.3))),
    "hard swish": ops.hard_swish,
    "gelu": ops.gelu,
    "elu": ops.elu,
    "remainder": lambda x: ops.TruncMod(x, -0.3),
    **{
        f.name: lambda x, f=f: f(ops.Mul(ops.Tanh(x), 0.9))
        for f in (ops.Asin, ops.Acos, ops.Atan, ops.Atanh, ops.Tan, ops.Cosh)
    },
    **{f.name: lambda x, f=f: f(ops.Mul(x, 1e-6)) for f in (ops.Expm1, ops.Log1p, ops.Sinh)},
    "erf": ops.Erf,
    "fft": lambda x: FFT(4)(x, ops.Abs(x)),
    "real fft": RealFFT(4),
    "inverse real fft": lambda x: InverseRealFFT(6)(x, ops.Abs(x)),
}


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    operators = checked(graph_of(CASES[name](tensor(2, 6, 6, 4))), tmp_path).operators
    assert "HARD_SWISH" not in operators
    assert ("RESIZE_BILINEAR" in operators) == (name == "bilinear")


@pytest.mark.parametrize("seed", [pytest.param(k, marks=pytest.mark.slow if k >= 10 else ()) for k in range(150)])
def test_random_graph(seed, tmp_path):
    graph = random_graph(seed)
    arrays = random_inputs(graph)
    assert_close(Packaged(graph, tmp_path).run(arrays), nnc.Interpreter(graph).run(arrays))


def test_outputs_may_be_inputs_constants_or_twins(tmp_path):
    x, unread = placeholder("x", (2,)), placeholder("unread", (), np.int32)
    y = ops.Neg(x)
    outputs = {"x": x, "copy": x, "a": y, "b": y, "fixed": ops.Neg(np.float32([1, 2]))}
    checked(Graph([unread, x], outputs), tmp_path)


RECURRENT = {
    "rnn": (ops.Rnn(reverse=True), {}),
    "gru": (ops.Gru(), {"bias": (12,)}),
    "gru, reset after": (ops.Gru(linear_before_reset=True), {"bias": (12,), "carry": (5, 2)}),
    "lstm": (ops.Lstm(reverse=True, every_cell=True), {"cell": (2, 4), "peepholes": (16,)}),
    "coupled lstm": (ops.Lstm(gates="fco"), {"cell": (2, 4), "gains": (12,), "shifts": (12,), "projection": (4, 4)}),
}


def recurrent_case(name):
    op, shapes = RECURRENT[name]
    x, hidden, lengths = tensor(5, 2, 4 * op.gate_count), tensor(2, 4, name="h"), placeholder("n", (2,), np.int32)
    operands = {operand: noise(*shape) for operand, shape in {"weights": (4 * op.gate_count, 4), **shapes}.items()}
    results = op.over(x, hidden=hidden, lengths=lengths, **operands)
    graph = Graph([x, hidden, lengths], {f"y{k}": y for k, y in enumerate(results)})
    return graph, [noise(*x.shape), noise(2, 4), np.int32([5, 3])]


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layer(name, tmp_path):
    graph, arrays = recurrent_case(name)
    checked(graph, tmp_path, arrays)


def test_state_branch_and_loop(tmp_path):
    x, total, inner, current = (placeholder(name, ()) for name in ("x", "total", "", ""))
    (chosen,) = bodies.branch(ops.Less(x, 0), {inner: x}, [ops.Neg(inner)], [ops.Mul(inner, 3)])
    doubled = ops.Mul(current, 2)
    goes_on = bodies.Carried(ops.Less(chosen, 10), placeholder("", (), bool), ops.Less(doubled, 10))
    _, large = bodies.loop(None, [goes_on, bodies.Carried(chosen, current, doubled)], {}, [])
    end = ops.Add(total, large)
    packaged = Packaged(Graph([x], {"y": end}, state=[Variable(total, end, np.array(100, np.float32))]), tmp_path)
    runs, interpreter = [[np.array(v, np.float32)] for v in (-1, 1, 5)], nnc.Interpreter(packaged.graph)
    assert [interpreter.run(arrays)[0] for arrays in runs] == [116, 128, 143]
    assert packaged.run_litert(*runs) == [143]
    assert [variable.start.name for variable in packaged.graph.state] == ["total"]


def test_what_circle_lacks_is_refused_by_name(tmp_path):
    x = tensor(4, dtype=np.int32)
    with pytest.raises(Unsupported, match=r"ShiftLeft on int32, 1 node\(s\), first 'shift'"):
        nnc.write_package(graph_of(ops.ShiftLeft(x, x, name="shift")), tmp_path / "m.nnpackage")
    with pytest.raises(Unsupported, match="without --preprocess"):
        nnc.write_package(
            nnc.load(DIGITS / "digits.onnx", preprocess=nnc.Pixels("gray", scale=1)), tmp_path / "m.nnpackage"
        )
    assert not list(tmp_path.iterdir())
