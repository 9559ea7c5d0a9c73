"""Building layers on low-bit matrices of any depth and block size."""

from dataclasses import dataclass

import numpy as np

from nnc.ir import FLOAT32, Array, Value, divide_up, round_up
from nnc.ops.checks import require
from nnc.ops.low_bit import (
    BLOCK_MULTIPLE,
    LARGEST_GROUP,
    IntegerLowBitDense,
    LowBitDense,
    LowBitGather,
    QuantizeGroups,
    group_of,
    pack_nibbles,
)
from nnc.ops.shaping import pad, reshape, slice_axes


@dataclass(frozen=True, eq=False)
class LowBitMatrix:
    """The operands that nnc/ops/low_bit.py describes. Each block of them has `block` weights, and then padding."""

    bits: int
    codes: Array
    scales: Array
    zeros: Array
    depth: int
    block: int

    @staticmethod
    def of(stored: Array, scales: Array, zeros: Array, block: int) -> "LowBitMatrix":
        """From bytes [rows, depth], in as few bits as hold them. The others broadcast to [rows, blocks]."""
        (rows, depth), low, high = stored.shape, int(stored.min()), int(stored.max())
        block, bits = min(block, depth), 4 if high - low < 16 else 8
        # The kernels are fastest where the zero point is the middle code.
        centred = int(zeros.flat[0]) - 2 ** (bits - 1)
        origin = centred if centred <= low and high - centred < 2**bits else low
        blocks = divide_up(depth, block)
        codes = np.pad(stored.view(np.uint8) - np.uint8(origin % 256), [(0, 0), (0, blocks * block - depth)])
        padding = round_up(block, BLOCK_MULTIPLE if blocks > 1 else LARGEST_GROUP) - block
        codes = np.pad(codes.reshape(rows, blocks, block), [(0, 0), (0, 0), (0, padding)])
        zeros = zeros.astype(FLOAT32) - origin
        zeros = np.asarray(zeros.flat[0]) if (zeros == zeros.flat[0]).all() else np.broadcast_to(zeros, (rows, blocks))
        scales = np.broadcast_to(scales, (rows, blocks))
        return LowBitMatrix(bits, pack_nibbles(codes) if bits == 4 else codes, scales, zeros, depth, block)

    def multiply(self, x: Value, in_integers: bool = False) -> Value:
        """x times the transpose. `in_integers` rounds x to int8."""
        require(x.shape[-1:] == (self.depth,), f"cannot multiply {x.type} by a matrix of depth {self.depth}")
        blocks, padded = self.scales.shape[1], self._padded_block
        if padded > self.block and blocks > 1:
            x = _padded(reshape(_padded(x, blocks * self.block), (*x.shape[:-1], blocks, self.block)), padded)
            x = reshape(x, (*x.shape[:-2], blocks * padded))
        operands = _padded(x, blocks * padded), self.codes, self.scales, self.zeros
        return in_int8(LowBitDense(self.bits), *operands) if in_integers else LowBitDense(self.bits)(*operands)

    def gather(self, indices: Value) -> Value:
        blocks, padded = self.scales.shape[1], self._padded_block
        rows = LowBitGather(self.bits)(indices, self.codes, self.scales, self.zeros)
        if padded > self.block and blocks > 1:
            rows = slice_axes(reshape(rows, (*indices.shape, blocks, padded)), {-1: slice(self.block)})
            rows = reshape(rows, (*indices.shape, blocks * self.block))
        return slice_axes(rows, {-1: slice(self.depth)})

    @property
    def _padded_block(self) -> int:
        return LowBitDense(self.bits).block(self.codes)


def in_int8(op: LowBitDense, x: Value, codes: Value | Array, *grid: Value | Array) -> Value:
    """The dense layer, on x rounded to int8."""
    rounded = QuantizeGroups(group_of(op.block(codes)), op.bits).apply(x)
    return IntegerLowBitDense(op.bits)(*rounded, codes, *grid)


def _padded(x: Value, length: int) -> Value:
    return pad(x, [*[(0, 0)] * (x.rank - 1), (0, length - x.shape[-1])])
