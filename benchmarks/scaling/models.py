"""ONNX models of any size. `python -m benchmarks.scaling.models FAMILY SIZE FILE` writes one."""

import sys
from collections.abc import Callable
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_CHANNELS = 8
_MATRICES = 16


class _Net:
    def __init__(self, *input_shape: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.model = helper.make_model(
            helper.make_graph([], "net", [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)], []),
            opset_imports=[helper.make_opsetid("", 17)],
        )
        self._random = np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weights(self, *shape: int) -> str:
        array = (self._random.random(shape, np.float32) - 0.5) * np.float32(np.prod(shape[1:])) ** -0.5
        self.model.graph.initializer.append(numpy_helper.from_array(array, f"w{len(self.model.graph.initializer)}"))
        return str(self.model.graph.initializer[-1].name)

    def conv(self, x: str, inputs: int, outputs: int, kernel: int = 1) -> str:
        return self.add(
            "Conv", x, self.weights(outputs, inputs, kernel, kernel), self.weights(outputs), pads=[kernel // 2] * 4
        )

    def finish(self, result: str) -> onnx.ModelProto:
        self.model.graph.node.extend(self.nodes)
        self.model.graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, None))
        return self.model


def _channels(layer: int, distinct: bool) -> int:
    """With `distinct`, no two neighbours give the same pair: 0 0, 0 1, 1 1, 1 0, 0 2, ... up to about the root."""
    if not distinct:
        return _CHANNELS
    ring = isqrt(layer)
    step = layer - ring * ring
    return _CHANNELS + (step // 2 if step % 2 else ring)


def chain(nodes: int, distinct: bool) -> onnx.ModelProto:
    """Convolutions and activations, one after another."""
    net, x = _Net(1, _CHANNELS, 8, 8), "x"
    for layer in range(nodes // 2):
        x = net.add("Relu", net.conv(x, _channels(layer, distinct), _channels(layer + 1, distinct)))
    return net.finish(x)


def wide(nodes: int, distinct: bool) -> onnx.ModelProto:
    """Branches that all read the input, and whose results are all alive until one concatenation joins them."""
    net = _Net(1, _CHANNELS, 8, 8)
    branches = []
    for branch in range(nodes // 4):
        middle, last = (_channels(branch + k, distinct) for k in (0, 1))
        hidden = net.add("Relu", net.conv("x", _CHANNELS, middle))
        branches.append(net.add("Softmax", net.conv(hidden, middle, last), axis=1))
    return net.finish(net.add("Relu", net.add("Concat", *branches, axis=1)))


def residual(nodes: int, distinct: bool) -> onnx.ModelProto:
    """ResNet's blocks: a 3x3 convolution, a batch norm, an activation, a 1x1 convolution, the sum and an activation."""
    net, x = _Net(1, _CHANNELS, 8, 8), "x"
    for block in range(nodes // 6):
        width = _CHANNELS + block * distinct
        statistics = [net.weights(width) for _ in range(3)]
        variance = f"variance_{block}"
        net.model.graph.initializer.append(numpy_helper.from_array(np.ones(width, np.float32), variance))
        y = net.add("BatchNormalization", net.conv(x, _CHANNELS, width, 3), *statistics, variance)
        x = net.add("Relu", net.add("Add", x, net.conv(net.add("Relu", y), width, _CHANNELS)))
    return net.finish(x)


def skips(nodes: int) -> onnx.ModelProto:
    """A U-Net: the second half adds the results of the first in reverse, so that lifetimes nest."""
    net, x, kept = _Net(1, _CHANNELS, 8, 8), "x", []
    for _ in range(nodes // 4):
        kept.append(x := net.add("Relu", net.conv(x, _CHANNELS, _CHANNELS)))
    for skipped in reversed(kept):
        x = net.add("Add", skipped, net.conv(x, _CHANNELS, _CHANNELS))
    return net.finish(x)


def unrolled(nodes: int) -> onnx.ModelProto:
    """A recurrent cell written out step by step: every step reads the same weights, and a row of the same input."""
    steps, width = nodes // 5, 32
    net, states = _Net(steps, width), []
    matrix, state = net.weights(width, width), net.weights(1, width)
    for step in range(steps):
        net.model.graph.initializer.append(numpy_helper.from_array(np.array([step]), f"step_{step}"))
        mixed = net.add("Add", net.add("Gather", "x", f"step_{step}"), net.add("MatMul", state, matrix))
        states.append(state := net.add("Mul", net.add("Tanh", mixed), mixed))
    return net.finish(net.add("Concat", *states, axis=0))


def dense(megabytes: int) -> onnx.ModelProto:
    """A few large matrices."""
    width = isqrt(megabytes * 10**6 // (4 * _MATRICES))
    net, x = _Net(1, width), "x"
    for _ in range(_MATRICES):
        x = net.add("Relu", net.add("Gemm", x, net.weights(width, width), net.weights(width), transB=1))
    return net.finish(x)


_FAMILIES: dict[str, Callable[[int], onnx.ModelProto]] = {
    **{build.__name__: partial(build, distinct=False) for build in (chain, wide, residual)},
    **{f"{build.__name__}-distinct": partial(build, distinct=True) for build in (chain, wide, residual)},
    "skips": skips,
    "unrolled": unrolled,
    "dense": dense,
}


def write_model(family: str, size: int, path: Path) -> None:
    onnx.save(_FAMILIES[family](size), path)


if __name__ == "__main__":
    write_model(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
