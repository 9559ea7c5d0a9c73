"""Tasks for low-bit weights, and those weights in the strips that cpp_runtime/kernels/low_bit_strip.h describes.

The layout depends only on the matrix and the width of a vector. So layers on one matrix pack the same bytes, which the
store keeps once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from nnc.backends.cpp import Instance, Struct, element_type, struct
from nnc.backends.cpu.arithmetic import product_type
from nnc.backends.cpu.formulas import epilogue_geometry, epilogue_type
from nnc.backends.cpu.tiling import Tile, chunks_for, heights
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.layer import Layer
from nnc.ir import FLOAT32, Array, Dim, Extent, Op, most
from nnc.ops.low_bit import IntegerLowBitDense, LowBit, LowBitDense, LowBitGather, QuantizeGroups, group_of
from nnc.targets import InstructionSet

_HEADER = "kernels/low_bit.h"
_WIDENED_DEPTH = 256  # kBlockTerms in cpp_runtime/kernels/sum_limits.h.
_MOST_BLOCK_ROWS = 256
_PREFETCH_CYCLES = 1300  # Several times the latency of memory, which measures best.
_SHORT_EXPONENT = 0x30000000  # The upper three bits of the exponent that all 16-bit scales have.
_SHORT_BITS = 0x8FFFE000  # What those keep of a float32.


@dataclass(frozen=True, eq=False)
class _Strips:
    format: Struct
    packed: Array
    block: int
    depth: int

    @staticmethod
    def of(layer: Layer, op: LowBit, lanes: int) -> "_Strips":
        codes, scales, zeros = (np.asarray(x.data) for x in layer.inputs[-3:])
        block, zeros = op.block(codes), np.broadcast_to(zeros, scales.shape)
        are_codes = np.array_equal(zeros, np.clip(np.rint(zeros), 0, 2**op.bits - 1))
        if are_codes and not scales.all():  # A short scale cannot be 0, but a code can be its zero point.
            fills = zeros.astype(np.uint8) * np.uint8(0x11 if op.bits == 4 else 1)
            codes, scales = np.where(scales[..., None] == 0, fills[..., None], codes), np.where(scales == 0, 1, scales)

        def in_strips(array: Array) -> Array:
            """To [strips, blocks, vector, lane, ...]."""
            padded = np.pad(array, [(0, -len(array) % (2 * lanes)), *[(0, 0)] * (array.ndim - 1)], "edge")
            return np.moveaxis(padded.reshape(-1, 2, lanes, *array.shape[1:]), 3, 1)

        words = in_strips(scales.view(np.uint32))
        if is_short := bool((words & ~np.uint32(_SHORT_BITS) == _SHORT_EXPONENT).all()):
            words = (words >> 16 & 0x8000 | words >> 13 & 0x7FFF).astype(np.uint16).swapaxes(2, 3)
        zero_bytes = 0 if (zeros == 2 ** (op.bits - 1)).all() else 1 if are_codes else 4
        stored_zeros = in_strips(zeros.astype(np.uint8 if are_codes else FLOAT32))[:, :, : 2 * bool(zero_bytes)]
        parts = words, stored_zeros, _steps(in_strips(codes), op.bits)
        packed = np.concatenate([_as_bytes(part) for part in parts], axis=2)
        format = struct(
            "Format", bits=op.bits, group=group_of(block), scale_bytes=2 if is_short else 4, zero_bytes=zero_bytes
        )
        return _Strips(format, packed.reshape(-1), block, block * scales.shape[1])


def _steps(codes: Array, bits: int) -> Array:
    """From [strips, blocks, vector, lane, bytes] to [strips, blocks, step, ...], with 4 codes of a column together."""
    if bits == 8:
        return np.moveaxis(np.ascontiguousarray(codes).view(np.uint32), 4, 2)
    first, second = codes[:, :, 0], codes[:, :, 1]
    both = np.stack([first & 15 | second << 4, first >> 4 | second & 0xF0], axis=-1)
    return np.ascontiguousarray(both).reshape(*first.shape[:3], -1).view(np.uint32).swapaxes(2, 3)


def _as_bytes(part: Array) -> Array:
    return np.ascontiguousarray(part).reshape(*part.shape[:2], prod(part.shape[2:])).view(np.uint8)


def dense_tasks(layer: Layer, op: LowBitDense, isa: InstructionSet) -> Iterator[Task]:
    activations, rows = layer.inputs[:-3], prod(layer.output.shape[:-1])

    def kernel(pitch: Pitches) -> Kernel:
        strips, in_integers = _Strips.of(layer, op, isa.lanes), isinstance(op, IntegerLowBitDense)
        row_depth = strips.depth if in_integers else min(strips.depth, 2 * _WIDENED_DEPTH)
        row_bytes = row_depth * activations[0].dtype.itemsize
        block_rows = min(max(isa.cache_bytes // 2 // row_bytes, 16), _MOST_BLOCK_ROWS, most(rows))
        geometry = struct(
            "Geometry",
            rows=rows,
            depth=strips.depth,
            block=strips.block,
            columns=layer.output.shape[-1],
            block_rows=block_rows,
            lookahead=int(isa.memory_bandwidth * _PREFETCH_CYCLES) // 64 * 64,
            in_pitch=pitch(activations[0]),
            **epilogue_geometry(layer, pitch),
        )
        scratch_bytes, few_rows = 0, max(isa.tiles[1] - 2, 1)  # Their weights are widened in registers too.
        if in_integers:
            tile, speed = _tile(rows, block_rows, isa.codes.rows, isa), 4 * isa.codes.steps
            groups = Instance("IntegerGroups", "kernels/low_bit_integers.h", (strips.format, _product(isa)))
            type_ = Instance("LowBitDense", _HEADER, (geometry, groups, tile.type, epilogue_type(layer)))
        else:
            tile, speed = _tile(rows, block_rows, isa.tiles[1], isa), isa.multiply_adds
            tiles = _tile(rows, block_rows, few_rows, isa).type, tile.type
            type_ = Instance("FloatLowBitDense", _HEADER, (geometry, strips.format, *tiles, epilogue_type(layer)))
            scratch_bytes = 4 * tile.width * (_WIDENED_DEPTH + block_rows)
        row_cycles = strips.depth * most(layer.output.shape[-1]) / (speed * isa.lanes)
        # Reading the weights takes as long as this many rows do, and threads share that too.
        reading = int(strips.packed.size / isa.memory_bandwidth / row_cycles)
        method = f"{op.bits}-bit weights in blocks of {strips.block}, {tile}{', int8 activations' * in_integers}"
        return Kernel(type_, method, strips.packed, scratch_bytes, chunks_for(row_cycles, rows + reading))

    yield Task((layer.node,), (*activations, *layer.operands), (layer.output,), kernel, True, layer.overwritable)


def _tile(rows: Extent, block_rows: int, most_rows: int, isa: InstructionSet) -> Tile:
    """With every height that the blocks of rows come to."""
    if isinstance(rows, Dim):
        return Tile(min(most_rows, block_rows), 2, 1, 2, isa.lanes)
    found = [height for block in heights(rows, block_rows) for height in heights(block, most_rows)]
    return Tile(max(found), 2, min(found), 2, isa.lanes)


def _product(isa: InstructionSet) -> Instance:
    quads = (product_type(isa.quads),) if isa.quads and isa.codes.on_quads else ()
    return Instance(isa.codes.name, isa.codes.header, quads)


def quantize_tasks(layer: Layer, op: QuantizeGroups, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    arguments = (struct("Geometry", groups=x.size // op.group), op.group, 2 ** (op.bits - 1))
    type_ = Instance("QuantizeGroups", "kernels/low_bit_integers.h", arguments)
    yield layer.dense_task(Kernel(type_, f"int8 in groups of {op.group}", chunks=chunks_for(5 / isa.lanes, x.size)))


def gather_tasks(layer: Layer, op: LowBitGather, isa: InstructionSet) -> Iterator[Task]:
    indices, extent = layer.inputs[0], layer.inputs[1].shape[0]
    strips, index = _Strips.of(layer, op, isa.lanes), element_type(indices.dtype)
    geometry = struct("Geometry", extent=extent, depth=strips.depth, block=strips.block, count=indices.size)
    if op.may_fail(layer.inputs):
        check = Instance("IndicesInRange", "kernels/copy.h", (geometry, index))
        failure = f"layer {layer.node.name!r}: an index is out of range for an axis of {extent}"
        yield Task((layer.node,), (indices,), (), lambda _: Kernel(check, "check indices", failure=failure))
    type_ = Instance("LowBitGather", _HEADER, (geometry, strips.format, index))
    kernel = Kernel(type_, f"gather from {op.bits}-bit weights", strips.packed, chunks=chunks_for(4, layer.output.size))
    yield Task((layer.node,), (indices,), (layer.output,), lambda _: kernel)


TASKS: dict[type[Op], Callable[[Layer, Any, InstructionSet], Iterator[Task]]] = {
    LowBitDense: dense_tasks,
    IntegerLowBitDense: dense_tasks,
    LowBitGather: gather_tasks,
    QuantizeGroups: quantize_tasks,
}
