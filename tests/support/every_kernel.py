"""One model with every kind of kernel, much of it large enough to be shared between threads."""

import numpy as np

import nnc
from nnc import ops
from nnc.ir import Graph, Variable
from nnc.ops import bodies
from nnc.ops.bodies import Carried, stand_in
from nnc.ops.fourier import RealFFT
from tests.support.compiled import merged
from tests.support.graphs import conv, graph_of, noise, random_inputs, tensor

SAME = {"pads": [(1, 1), (1, 1)]}


def _image_layers():
    wide = ops.relu(conv(tensor(1, 67, 66, 3), 37))
    x = conv(conv(wide, 37, (3, 3), groups=37, strides=(2, 2), **SAME), 19)
    x = ops.Add(conv(x, 19, (3, 3), **SAME), x)
    pooled = ops.MaxPool(ops.Window.of((3, 3), (2, 2), **SAME))(x)
    joined = ops.concat([pooled, conv(pooled, 19, (3, 3), groups=19, **SAME)], 3)
    resized = ops.resize(joined, dict.fromkeys((1, 2), ops.Taps.linear(np.arange(0, 17, 0.7))))
    return graph_of(ops.channels_first(resized), ops.Reduce("mean", (1, 2))(x))


def _integer_layers():
    x = ops.relu(conv(tensor(1, 31, 30, 7), 21, (3, 3), **SAME))
    y = ops.Add(conv(x, 21, (3, 3), groups=21, **SAME), x)
    graph = graph_of(conv(ops.AveragePool(ops.Window.of((2, 2), (2, 2)))(ops.Tanh(y)), 5))
    return nnc.quantize(graph, [random_inputs(graph, seed) for seed in range(2)]).graph


def _row_layers():
    x = ops.Normalize((1,), 1e-5)(tensor(70, 45))
    scores = ops.Softmax(1)(ops.Mul(ops.MatMul()(x, ops.transpose(x, (1, 0))), 0.1))
    picked = ops.Gather(0)(ops.pad(scores, [(0, 0), (1, 2)]), tensor(5, dtype=np.int32))
    return graph_of(picked, RealFFT(256)(tensor(3, 256)))


def _ranking_layers():
    x = tensor(9, 33)
    places = tensor(4, dtype=np.int32)
    return graph_of(*ops.TopK(1, 3).apply(x), ops.ArgReduce(0, "max")(x), ops.Scatter()(x, places, tensor(4, 33)))


def _recurrent_layer():
    start = np.zeros((2, 19), np.float32)
    lstm = ops.Lstm(operands=("x", "hidden", "weights", "cell"))
    return graph_of(*lstm.apply(tensor(4, 2, 76), start, noise(76, 19) / 4, start))


def _branch_in_a_loop():
    frames, start = tensor(2, 1, 24, 24, 16), tensor(1, 24, 24, 16)
    frame, hidden, inner = stand_in(start), stand_in(start), stand_in(start)
    is_first = ops.Less(0, ops.reshape(ops.slice_axes(frame, dict.fromkeys(range(4), slice(1))), ()))
    sides = [ops.Tanh(conv(inner, 16, (3, 3), **SAME))], [conv(inner, 16)]
    (new,) = bodies.branch(is_first, {inner: ops.Add(frame, hidden)}, *sides)
    return graph_of(*bodies.loop(2, [Carried(start, hidden, new)], {frame: frames}, [new]))


def every_kernel():
    parts = _image_layers, _integer_layers, _row_layers, _ranking_layers, _recurrent_layer, _branch_in_a_loop
    whole = merged([part() for part in parts])
    total = tensor(*whole.inputs[0].shape, name="total")
    state = Variable(total, ops.Add(total, whole.inputs[0]), noise(*total.shape))
    return Graph(whole.inputs, [*whole.results, ("total", total)], state=[state])
