"""Operators on matrices of 4 or 8 bits, which stay packed from the file to the kernel.

A matrix is three constant operands. Each of its rows is cut into blocks, and weight == (code - zero) * scale:

    codes   uint8 [rows, blocks, bytes]: unsigned integers, at 4 bits two to a byte with the first in the low nibble
    scales  float32 [rows, blocks]
    zeros   float32 or uint8, [rows, blocks] or a scalar
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import ClassVar

import numpy as np

from nnc.ir import FLOAT32, INT32, Array, Extent, Op, Operand, TensorType, Value, divide_up, fixed
from nnc.ops.checks import replaced, require, require_axes
from nnc.ops.movement import Gather
from nnc.ops.quantized import Dequantize
from nnc.ops.reduction import matrix_product

BLOCK_MULTIPLE = 16
LARGEST_GROUP = 32
_WIDENED_AT_ONCE = 2**20  # Weights, so that even the interpreter never holds a whole matrix in float.


def unpack_codes(packed: Array, bits: int) -> Array:
    """One in each byte, from bytes that hold several along the last axis, lowest bits first."""
    parts = [packed >> shift & np.uint8(2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, axis=-1).reshape(*packed.shape[:-1], packed.shape[-1] * len(parts))


def pack_nibbles(codes: Array) -> Array:
    return np.asarray(codes[..., ::2] | codes[..., 1::2] << 4)


def group_of(block: int) -> int:
    """How many terms the kernels sum before they scale, and how many activations share a scale."""
    return gcd(block, LARGEST_GROUP)


@dataclass(frozen=True)
class DequantizeBlocks(Op):
    """`Dequantize`, with a scale for every `block` elements along `axis`. The last block may be short.

    The zero point is like the scale, or a scalar. It is only for constants, and no kernel computes it.
    """

    axis: int
    block: int

    foldable: ClassVar[bool] = False

    def infer(self, x: TensorType, scale: TensorType, zero_point: TensorType) -> TensorType:
        require_axes([self.axis], x)
        require(self.block > 0, f"its block size {self.block} is not positive")
        blocks = replaced(x.shape, self.axis, divide_up(x.shape[self.axis], self.block))
        for each in scale, *[zero_point] * (zero_point.rank > 0):
            require(each.shape == blocks, f"{each} does not fit axis {self.axis} of {x}")
        return Dequantize().infer(x, scale.with_shape(()), zero_point.with_shape(()))

    def evaluate(self, x: Array, *grid: Array) -> Array:
        blocks = np.arange(x.shape[self.axis]) // min(self.block, max(x.shape[self.axis], 1))
        return Dequantize().evaluate(x, *(each.take(blocks, self.axis) if each.ndim else each for each in grid))


def dequantize_blocks(x: Value, scale: Operand, zero_point: Operand, axis: int, block: int) -> Value:
    """Of constants. A single block is the ordinary kind, which integer layers take too."""
    real = DequantizeBlocks(axis, block)(x, scale, zero_point)
    return Dequantize()(x, scale, zero_point) if 0 < x.shape[axis] <= block else real


@dataclass(frozen=True)
class QuantizeGroups(Op):
    """Rounds every `group` elements of the last axis to int8, in steps of their largest magnitude / 127.

    It gives the steps, each group's scale, and its offset: the sum of its steps times -2 ** (bits - 1), which centres
    codes of so many bits. A group that is not finite has the scale NaN, and one below 2 ** -100 counts as zeros.
    """

    group: int
    bits: int

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        fits = x.dtype == FLOAT32 and x.rank > 0 and x.shape[-1] % self.group == 0
        require(fits, f"{x} is not of float32 in groups of {self.group}")
        groups = (*x.shape[:-1], x.shape[-1] // self.group)
        return TensorType(x.shape, np.dtype(np.int8)), TensorType(groups, FLOAT32), TensorType(groups, INT32)

    def evaluate(self, x: Array) -> tuple[Array, ...]:
        groups = x.reshape(*x.shape[:-1], x.shape[-1] // self.group, self.group)
        largest, most = np.abs(groups).max(axis=-1), np.float32(127)
        is_tiny = largest < 2.0**-100
        scales = np.where(is_tiny, 0, largest) / most + (largest - largest)
        steps = np.nan_to_num(np.rint(groups * np.where(is_tiny, 0, most / largest)[..., None])).astype(np.int8)
        return steps.reshape(x.shape), scales, steps.sum(axis=-1, dtype=INT32) * -(2 ** (self.bits - 1))


@dataclass(frozen=True)
class LowBit(Op):
    """Its last three operands are a matrix."""

    bits: int

    def block(self, codes: TensorType | Value | Array) -> int:
        return fixed(codes.shape[2]) * 8 // self.bits

    def widened(self, codes: Array, scales: Array, zeros: Array) -> Array:
        """float32 [rows, depth]"""
        weights = (unpack_codes(codes, self.bits).astype(FLOAT32) - zeros[..., None]) * scales[..., None]
        return np.asarray(weights.reshape(len(codes), codes.shape[1] * self.block(codes)))

    def _matrix_shape(self, codes: TensorType, scales: TensorType, zeros: TensorType) -> tuple[int, int]:
        fits = self.bits in (4, 8) and codes.rank == 3 and codes.dtype == np.uint8
        require(fits and self.block(codes) % BLOCK_MULTIPLE == 0, f"{codes} does not hold blocks of {self.bits} bits")
        require(scales == TensorType(codes.shape[:2], FLOAT32), f"the scales {scales} do not fit {codes}")
        fits = zeros.shape in ((), scales.shape) and zeros.dtype in (FLOAT32, np.uint8)
        require(fits, f"the zero points {zeros} do not fit {codes}")
        return fixed(codes.shape[0]), fixed(codes.shape[1]) * self.block(codes)


@dataclass(frozen=True)
class LowBitDense(LowBit):
    """x [..., depth] times the transpose of a matrix [columns, depth]. A bias is an `Add` after it."""

    def infer(self, x: TensorType, *matrix: TensorType) -> TensorType:
        columns, depth = self._matrix_shape(*matrix)
        require(x.dtype == FLOAT32 and x.shape[-1:] == (depth,), f"cannot multiply {x} by a matrix of depth {depth}")
        return x.with_shape((*x.shape[:-1], columns))

    def evaluate(self, x: Array, *matrix: Array) -> Array:
        rows, columns = x.reshape(prod(x.shape[:-1]), x.shape[-1]), len(matrix[0])
        result, step = np.empty((len(rows), columns), FLOAT32), divide_up(_WIDENED_AT_ONCE, max(x.shape[-1], 1))
        for part in (slice(first, first + step) for first in range(0, columns, step)):
            result[:, part] = matrix_product(rows, self.widened(*_rows(matrix, part)).T)
        return result.reshape(*x.shape[:-1], columns)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 2 * result.size * inputs[0].shape[-1]


@dataclass(frozen=True)
class IntegerLowBitDense(LowBitDense):
    """The same on the three results of `QuantizeGroups`, in place of x. Each group is summed in integers."""

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        real = TensorType(x.shape, FLOAT32)
        result = super().infer(real, *others[2:])
        expected = QuantizeGroups(group_of(self.block(others[2])), self.bits).infer(real)
        require((x, *others[:2]) == expected, f"{x} is not quantized in the groups that its weights have")
        return result

    def evaluate(self, x: Array, *others: Array) -> Array:
        scales = np.repeat(others[0], group_of(self.block(others[2])), axis=-1)
        return super().evaluate(x * scales, *others[2:])


@dataclass(frozen=True)
class LowBitGather(LowBit):
    """The rows of a matrix that some indices name, as in `Gather`."""

    def infer(self, indices: TensorType, *matrix: TensorType) -> TensorType:
        return Gather(0).infer(TensorType(self._matrix_shape(*matrix), FLOAT32), indices)

    def evaluate(self, indices: Array, *matrix: Array) -> Array:
        rows = Gather(0).evaluate(np.arange(len(matrix[0])), indices.reshape(-1))
        widened = self.widened(*_rows(matrix, rows))
        return widened.reshape(*indices.shape, widened.shape[1])

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return not Gather(0).is_in_range(inputs[1], inputs[0])


def _rows(matrix: Sequence[Array], rows: slice | Array) -> list[Array]:
    return [array[rows] if array.ndim else array for array in matrix]
