"""Operators on quantized tensors, for which real == (stored - zero_point) * scale.

A quantized layer is exact int32 arithmetic and then one `Requantize`, which is the only step that rounds. So its
result is the same on every processor. Scales and zero points are operands, and broadcast like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import ClassVar

import numpy as np

from nnc.ir import FLOAT32, INT32, Array, DType, Extent, TensorType
from nnc.ops.checks import BYTES, broadcast_shape, require
from nnc.ops.elementwise import Pointwise
from nnc.ops.linear import Conv, Filter
from nnc.ops.pooling import Pool


def _result(x: TensorType, factor: TensorType, zero_point: TensorType, dtype: DType) -> TensorType:
    require(factor.dtype == FLOAT32, f"the scale {factor} is not float32")
    fits = zero_point.dtype.kind in "iu" and (zero_point.dtype.itemsize <= 2 or zero_point.dtype == INT32)
    require(fits, f"the zero point {zero_point} is not an integer of 8 or 16 bits, or int32")
    return TensorType(broadcast_shape(x.shape, factor.shape, zero_point.shape), dtype)


def _stored(steps: Array, zero_point: Array) -> Array:
    """Ties go to even, before the zero point is added. The sum saturates, and NaN counts as 0."""
    limits = np.iinfo(zero_point.dtype)
    rounded = np.nan_to_num(np.rint(steps).astype(np.float64))
    return np.asarray(np.clip(rounded + zero_point, limits.min, limits.max).astype(zero_point.dtype))


@dataclass(frozen=True)
class Quantize(Pointwise):
    """round(x / scale) + zero_point, in the zero point's type."""

    def infer(self, x: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        require(x.dtype == FLOAT32, f"only float32 can be quantized, not {x}")
        return _result(x, scale, zero_point, zero_point.dtype)

    def evaluate(self, x: Array, scale: Array, zero_point: Array) -> Array:
        return _stored(x / scale, zero_point)


@dataclass(frozen=True)
class Dequantize(Pointwise):
    """float32(x - zero_point) * scale. It is not folded, so that quantized weights keep their integers."""

    foldable: ClassVar[bool] = False

    def infer(self, x: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        require(x.dtype == zero_point.dtype, f"{x} and its zero point {zero_point} differ in type")
        return _result(x, scale, zero_point, FLOAT32)

    def evaluate(self, x: Array, scale: Array, zero_point: Array) -> Array:
        return np.asarray((x.astype(INT32) - zero_point.astype(INT32)).astype(FLOAT32) * scale)


@dataclass(frozen=True)
class Requantize(Pointwise):
    """round(float32(x) * multiplier) + zero_point, in the zero point's type. The multiplier must be finite."""

    def infer(self, x: TensorType, multiplier: TensorType, zero_point: TensorType) -> TensorType:
        require(x.dtype == INT32, f"only int32 can be requantized, not {x}")
        return _result(x, multiplier, zero_point, zero_point.dtype)

    def evaluate(self, x: Array, multiplier: Array, zero_point: Array) -> Array:
        return _stored(x.astype(FLOAT32) * multiplier, zero_point)


@dataclass(frozen=True)
class Lookup(Pointwise):
    """Any function from 8 bits to 8 bits. `table` has the result for each bit pattern of the operand."""

    table: bytes = field(repr=False)
    dtype: DType

    @staticmethod
    def operands(dtype: DType) -> Array:
        """Every value of `dtype`, in the table's order."""
        return np.arange(256, dtype=np.uint8).view(dtype)

    @staticmethod
    def of(results: Array) -> "Lookup":
        """From a function's results on `operands`."""
        return Lookup(results.tobytes(), results.dtype)

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype in BYTES and self.dtype in BYTES and len(self.table) == 256, f"the table does not fit {x}")
        return TensorType(x.shape, self.dtype)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.frombuffer(self.table, self.dtype)[x.view(np.uint8)])


@dataclass(frozen=True)
class IntegerConv(Filter):
    """conv(x - input_zero, weights - weight_zero) + bias, in int32, which wraps.

    Weights that 8 bits and one zero point cannot hold may be int16.
    """

    input_zero: int = 0
    weight_zero: int = 0

    def infer(self, x: TensorType, weights: TensorType, bias: TensorType) -> TensorType:
        fits = x.dtype in BYTES and weights.dtype in (*BYTES, np.int16) and bias.dtype == INT32
        require(fits, f"{x}, the weights {weights} and the bias {bias} are not 8-bit integers with an int32 bias")
        _require_zero_point(self.input_zero, x)
        _require_zero_point(self.weight_zero, weights)
        require(weights.dtype in BYTES or self.weight_zero == 0, "int16 weights have no zero point")
        return TensorType(self.result_shape(x, weights, bias), INT32)

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Array:
        # These sums are exact in float64, which numpy multiplies far faster than integers.
        centred = (x.astype(np.float64) - self.input_zero, weights.astype(np.float64) - self.weight_zero)
        return Conv(self.window, self.groups).evaluate(*centred, bias).astype(np.int64).astype(INT32)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return Conv(self.window, self.groups).flops(inputs, result)


@dataclass(frozen=True)
class SumPool(Pool):
    """The int32 sum of x - zero_point over the window. Padding adds nothing."""

    zero_point: int = 0

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype in BYTES, f"{x} is not of 8-bit integers")
        _require_zero_point(self.zero_point, x)
        return TensorType(super().infer(x).shape, INT32)

    def evaluate(self, x: Array) -> Array:
        return reduce(np.add, (pixels for _, pixels in self.window.slide(x.astype(INT32) - self.zero_point)))


def _require_zero_point(zero_point: int, x: TensorType) -> None:
    limits = np.iinfo(x.dtype)
    require(limits.min <= zero_point <= limits.max, f"the zero point {zero_point} is outside the range of {x}")
