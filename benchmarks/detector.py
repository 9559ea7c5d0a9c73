"""A detector with the layers of YOLOv8n and seeded weights, as an ONNX file whose height and width are free."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_CLASSES = 80
_BINS = 16  # Each distance from an anchor to a side of its box is the mean of a distribution over so many.
_GAIN = 1.45  # Of the weights before a SiLU, so that activations neither vanish nor grow.


class _Builder:
    """A tensor is its name."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._rng = np.random.default_rng(0)

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(kind, names, [name := f"{kind}_{len(self.nodes)}"], name, **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def part(self, x: str, start: int, end: int) -> str:
        return self.op("Slice", x, [start], [end], [1])

    def linear(self, x: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> str:
        weights = self._rng.normal(0, _GAIN / kernel / inputs**0.5, (outputs, inputs, kernel, kernel))
        return self.op(
            "Conv", x, weights, self._rng.normal(0, 0.2, outputs), strides=[stride] * 2, pads=[kernel // 2] * 4
        )

    def conv(self, x: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> str:
        y = self.linear(x, inputs, outputs, kernel, stride)
        return self.op("Mul", y, self.op("Sigmoid", y))

    def stage(self, x: str, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> str:
        """Half of the channels pass through a chain of bottlenecks, and every step's result is kept."""
        half, y = outputs // 2, self.conv(x, inputs, outputs)
        parts = [self.part(y, 0, half), self.part(y, half, outputs)]
        for _ in range(depth):
            z = self.conv(self.conv(parts[-1], half, half, 3), half, half, 3)
            parts.append(self.op("Add", parts[-1], z) if residual else z)
        return self.conv(self.op("Concat", *parts, axis=1), half * len(parts), outputs)

    def pyramid(self, x: str, channels: int) -> str:
        parts = [self.conv(x, channels, channels // 2)]
        for _ in range(3):
            parts.append(self.op("MaxPool", parts[-1], kernel_shape=[5, 5], pads=[2] * 4))
        return self.conv(self.op("Concat", *parts, axis=1), 2 * channels, channels)

    def doubled(self, x: str) -> str:
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], **modes)

    def head(self, x: str, channels: int) -> str:
        """[1, the sides' bins and the classes, anchors]"""
        branches = [
            self.linear(self.conv(self.conv(x, channels, width, 3), width, width, 3), width, width)
            for width in (4 * _BINS, _CLASSES)
        ]
        return self.op("Reshape", self.op("Concat", *branches, axis=1), [1, 4 * _BINS + _CLASSES, -1])

    def anchors(self, x: str, stride: int) -> str:
        """[1, 3, anchors]: the middle of each cell, and the pixels that it spans."""
        shape = self.op("Shape", x, start=2)
        down, across = (
            self.op("Range", 0.0, self.op("Cast", self.op("Gather", shape, axis), to=TensorProto.FLOAT), 1.0)
            for axis in (0, 1)
        )
        planes = self.op("Add", across, 0.5), self.op("Add", self.op("Unsqueeze", down, [1]), 0.5), float(stride)
        return self.op("Concat", *(self.op("Reshape", self.op("Expand", p, shape), [1, 1, -1]) for p in planes), axis=1)

    def decoded(self, heads: str, anchors: str) -> str:
        """[1, 4 + classes, anchors]: each box's middle and size in pixels, and its scores."""
        bins = self.op("Reshape", self.part(heads, 0, 4 * _BINS), [1, 4, _BINS, -1])
        shares = self.op("Softmax", self.op("Transpose", bins, perm=[0, 2, 1, 3]), axis=1)
        means = self.op("Conv", shares, np.arange(_BINS, dtype=float).reshape(1, -1, 1, 1))
        distances, middles = self.op("Reshape", means, [1, 4, -1]), self.part(anchors, 0, 2)
        low, high = (
            self.op("Sub", middles, self.part(distances, 0, 2)),
            self.op("Add", middles, self.part(distances, 2, 4)),
        )
        boxes = self.op("Concat", self.op("Div", self.op("Add", low, high), 2.0), self.op("Sub", high, low), axis=1)
        scores = self.op("Sigmoid", self.part(heads, 4 * _BINS, 4 * _BINS + _CLASSES))
        return self.op("Concat", self.op("Mul", boxes, self.part(anchors, 2, 3)), scores, axis=1)


def write_detector(path: Path) -> None:
    net = _Builder()
    x, features = net.conv("images", 3, 16, 3, 2), []
    for channels, depth in (32, 1), (64, 2), (128, 2), (256, 1):
        x = net.stage(net.conv(x, channels // 2, channels, 3, 2), channels, channels, depth, residual=True)
        features.append(x)
    top = net.pyramid(x, 256)
    middle = net.stage(net.op("Concat", net.doubled(top), features[2], axis=1), 384, 128)
    fine = net.stage(net.op("Concat", net.doubled(middle), features[1], axis=1), 192, 64)
    medium = net.stage(net.op("Concat", net.conv(fine, 64, 64, 3, 2), middle, axis=1), 192, 128)
    coarse = net.stage(net.op("Concat", net.conv(medium, 128, 128, 3, 2), top, axis=1), 384, 256)
    levels = (fine, 64, 8), (medium, 128, 16), (coarse, 256, 32)
    heads = net.op("Concat", *(net.head(level, channels) for level, channels, _ in levels), axis=2)
    result = net.decoded(heads, net.op("Concat", *(net.anchors(level, stride) for level, _, stride in levels), axis=2))

    image = helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, "height", "width"))
    boxes = helper.make_tensor_value_info(result, TensorProto.FLOAT, (1, 4 + _CLASSES, "anchors"))
    graph = helper.make_graph(net.nodes, "detector", [image], [boxes], net.constants)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")  # An interrupted build must not look finished.
    partial.write_bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )
    partial.replace(path)
