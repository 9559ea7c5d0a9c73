"""Building and recognising quantized tensors."""

from dataclasses import dataclass, replace

import numpy as np

from nnc.ir import FLOAT32, INT32, Array, DType, Node, Operand, Quantization, Value, is_sized, topological_order
from nnc.ops.checks import BYTES
from nnc.ops.linear import Conv
from nnc.ops.low_bit import DequantizeBlocks
from nnc.ops.quantized import Dequantize, IntegerConv, Quantize


@dataclass(frozen=True, eq=False)
class Grid:
    """The real numbers that integers stand for. Both arrays broadcast; the zero point has the integers' type."""

    scale: Array
    zero_point: Array

    @staticmethod
    def of(quantization: Quantization, dtype: DType, rank: int) -> "Grid":
        shape = () if quantization.axis is None else (-1,) + (1,) * (rank - 1 - quantization.axis)
        scale, zero_point = np.array(quantization.scale, FLOAT32), np.array(quantization.zero_point, dtype)
        return Grid(scale.reshape(shape), zero_point.reshape(shape))

    @staticmethod
    def known(scale: Value, zero_point: Value) -> "Grid | None":
        return None if scale.data is None or zero_point.data is None else Grid(scale.data, zero_point.data)

    @property
    def dtype(self) -> DType:
        return self.zero_point.dtype

    @property
    def is_uniform(self) -> bool:
        """Whether one positive scale and one zero point serve every element, so that order and moves are kept."""
        return self.scale.ndim == self.zero_point.ndim == 0 and bool(0 < self.scale < np.inf)

    def matches(self, other: "Grid") -> bool:
        same_zero = self.dtype == other.dtype and np.array_equal(self.zero_point, other.zero_point)
        return same_zero and np.array_equal(self.scale, other.scale)

    def quantize(self, x: Operand) -> Value:
        return Quantize()(x, self.scale, self.zero_point)

    def dequantize(self, stored: Operand) -> Value:
        return Dequantize()(stored, self.scale, self.zero_point)


def stored_form(x: Value) -> tuple[Value, Grid] | None:
    """The integers that x is dequantized from, with their grid if that is constant."""
    if x.producer is None or not isinstance(x.producer.op, Dequantize):
        return None
    stored, scale, zero_point = x.producer.inputs
    grid = Grid.known(scale, zero_point)
    return (stored, grid) if grid and stored.shape == x.shape else None


def stored_bytes(x: Value) -> tuple[Value, Grid] | None:
    """The same, for 8 bits on a uniform grid: the activations that the integer kernels take."""
    form = stored_form(x)
    return form if form and form[1].dtype in BYTES and form[1].is_uniform else None


def is_known(x: Value) -> bool:
    """Whether x is constant, even if it waits behind a `Dequantize`."""
    nodes = topological_order([x], known=_is_opaque)
    defined = {value for node in nodes for value in node.outputs}
    return all(v.data is not None or v in defined for v in (x, *(v for node in nodes for v in node.inputs)))


def known_data(x: Value) -> Array | None:
    """The value of such a constant."""
    if x.producer is None or not is_known(x):
        return x.data
    arrays: dict[Value, Array] = {}
    for node in topological_order([x]):
        results = node.op.run([arrays[v] if v.data is None else v.data for v in node.inputs])
        arrays.update(zip(node.outputs, results, strict=True))
    return arrays[x]


def _is_opaque(node: Node) -> bool:
    if is_sized(node.op):
        return True
    return node.inputs[0].data is None if isinstance(node.op, Dequantize | DequantizeBlocks) else not node.op.foldable


def has_integer_kernel(conv: Conv) -> bool:
    return conv.window.rank <= 2 or conv.window.is_pointwise


def integer_conv(conv: Conv, x: Value, input_zero: int, weights: Array, weight_zero: Array) -> Value:
    """The int32 convolution, without a bias, by 8-bit weights whose zero point may differ between the filters."""
    op = IntegerConv(conv.window, conv.groups, input_zero)
    if len(zeros := np.unique(weight_zero)) == 1:
        op = replace(op, weight_zero=int(zeros[0]))
    else:
        weights = weights.astype(np.int16) - weight_zero
        if np.array_equal(narrow := weights.astype(np.int8), weights):
            weights = narrow
    return op(x, weights, np.zeros(len(weights), INT32))
