"""The operators of the domain com.microsoft on weights in blocks of a few bits."""

from math import prod

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.operators.common import choose
from nnc.importers.onnx.operators.quantized import dequantize
from nnc.importers.onnx.tensors import narrow_bits
from nnc.importers.operands import cast, known, require_integers, with_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, INT64, Array, Value, constant, divide_up, fixed, limits
from nnc.ops.low_bit import BLOCK_MULTIPLE, pack_nibbles, unpack_codes
from nnc.ops.low_bit_matrix import LowBitMatrix

_INT8_ALLOWED = 4  # The accuracy level.


def _require_blocks(bits: int, block_size: int) -> None:
    choose("number of bits", str(bits), dict.fromkeys("248"))
    fits = block_size > 0 and block_size % BLOCK_MULTIPLE == 0
    ops.require(fits, f"its block size {block_size} is not a multiple of {BLOCK_MULTIPLE}")


def _shaped(operand: Value, what: str, *shape: int) -> Array:
    """Early files store these flat."""
    ops.require(operand.size == prod(shape), f"its {what} {operand.type} must have the shape {list(shape)}")
    return known(operand, what).reshape(shape)


def _zeros(zero_points: Value | None, bits: int, rows: int, blocks: int) -> Array:
    if zero_points is None:
        return np.array(2 ** (bits - 1), np.uint8)
    if zero_points.dtype != np.uint8:
        return _shaped(zero_points, "zero points", rows, blocks)
    return unpack_codes(_shaped(zero_points, "zero points", rows, divide_up(blocks * bits, 8)), bits)[:, :blocks]


def _matrix(codes: Array, scales: Value, zero_points: Value | None, bits: int, depth: int, block: int) -> LowBitMatrix:
    """From codes [rows, blocks, bytes]. Those of 2 bits take 4."""
    ops.require(codes.dtype == np.uint8, f"its weights are of {codes.dtype}, not uint8")
    rows, blocks, _ = codes.shape
    grid = _shaped(scales, "scales", rows, blocks), _zeros(zero_points, bits, rows, blocks)
    return LowBitMatrix(max(bits, 4), pack_nibbles(unpack_codes(codes, 2)) if bits == 2 else codes, *grid, depth, block)


def _matmul(
    x: Value,
    weights: Value,
    scales: Value,
    zero_points: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    if weight_prepacked:
        raise Unsupported("its weights are packed for a GPU", "export the model for the CPU")
    _require_blocks(bits, block_size)
    ops.require(x.shape[-1:] == (K,) and N >= 0, f"cannot multiply {x.type} by a matrix of {K} by {N}")
    if weights.size == 0:  # A projection that is left out.
        product = ops.broadcast_to(constant(0, FLOAT32), (*x.shape[:-1], N))
    else:
        codes = _shaped(weights, "weights", N, divide_up(K, block_size), block_size * bits // 8)
        if g_idx is not None:
            x, codes = _in_order_of_blocks(x, codes, _shaped(g_idx, "group indices", fixed(g_idx.size))[:K], bits)
        matrix = _matrix(codes, scales, zero_points, bits, K, block_size)
        product = matrix.multiply(x, in_integers=accuracy_level == _INT8_ALLOWED)
    return product if bias is None else ops.Add(product, ops.reshape(bias, [N]))


def _in_order_of_blocks(x: Value, codes: Array, blocks: Array, bits: int) -> tuple[Value, Array]:
    """GPTQ may scatter a block's weights over the depth. Sorting both factors brings them together."""
    order, block_size = np.argsort(blocks, kind="stable"), codes.shape[2] * 8 // bits
    if not np.array_equal(blocks[order], np.arange(fixed(x.shape[-1])) // block_size):
        raise Unsupported(f"its group indices do not put {block_size} weights into each block")
    if np.array_equal(order, np.arange(len(order))):
        return x, codes
    unpacked = unpack_codes(codes.reshape(len(codes), -1), bits)
    unpacked[:, : len(order)] = unpacked[:, order]
    shifted = unpacked.reshape(*codes.shape, -1) << np.arange(0, 8, bits, dtype=np.uint8)
    return ops.Gather(x.rank - 1)(x, order.astype(np.int32)), shifted.sum(axis=-1, dtype=np.uint8)


def _gather(
    table: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """An index out of range gives zeros."""
    _require_blocks(bits, block_size)
    require_integers(indices, "indices")
    axis, blocked = (ops.normalize_axis(each, table.rank) for each in (gather_axis, quantize_axis))
    indices, extent = cast(indices, INT64), table.shape[axis]
    inside = ops.clip(indices, -extent, extent - 1)
    if narrow_bits(table.dtype):
        rows = ops.Gather(axis)(dequantize(table, scales, zero_points, axis=blocked, block_size=block_size), inside)
    elif (axis, blocked) == (0, table.rank - 1) and table.rank > 1:
        rows = _packed_rows(known(table, "table"), inside, scales, zero_points, bits, block_size)
    else:
        raise Unsupported("a table of uint8 must be gathered along its first axis, and quantized along its last")
    return ops.Where(with_rank(ops.Equal(inside, indices), rows.rank - axis), rows, 0)


def _packed_rows(
    table: Array, indices: Value, scales: Value, zero_points: Value | None, bits: int, block: int
) -> Value:
    inner, depth = table.shape[1:-1], table.shape[-1] * 8 // bits
    codes, block_bytes = table.reshape(-1, table.shape[-1]), block * bits // 8
    if padding := -codes.shape[1] % block_bytes:
        limits.reserve(len(codes), padding, dtype=np.uint8)
        codes = np.pad(codes, [(0, 0), (0, padding)])
    if inner:
        firsts = ops.Mul(with_rank(indices, indices.rank + len(inner)), prod(inner))
        indices = ops.Add(firsts, np.arange(prod(inner), dtype=INT64).reshape(inner))
    return _matrix(codes.reshape(len(codes), -1, block_bytes), scales, zero_points, bits, depth, block).gather(indices)


CONVERTERS: dict[str, Converter] = {"GatherBlockQuantized": _gather, "MatMulNBits": _matmul}
