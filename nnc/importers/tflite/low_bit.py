"""Constants of fewer than 8 bits, and scales for blocks of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from flatbuffers import number_types

from nnc.errors import InvalidModel
from nnc.importers.tflite.schema import circle
from nnc.ir import Array, limits
from nnc.ops.low_bit import unpack_codes

_TYPES = circle.TensorType.TensorType
# Bits, and the type that holds one in a byte. TFLite's INT2 and UINT4 are newer than the bindings.
_NARROW = {_TYPES.INT4: (4, _TYPES.INT8), 19: (2, _TYPES.INT8), 20: (4, _TYPES.UINT8), _TYPES.UINT4: (4, _TYPES.UINT8)}
# The two schemas number this member of QuantizationDetails differently.
_BLOCKWISE = {b"TFL3": 2, b"CIR0": circle.QuantizationDetails.QuantizationDetails.BlockwiseQuantization}
_NUMBER_SLOTS, _BLOCK_SHAPE = (4, 6, 8), 10


@dataclass(frozen=True)
class Blockwise:
    """What a tensor's quantization details become. `scales` and `zero_points` are tensors with their bytes."""

    shape: tuple[int, ...]  # Of a block, along the last axes.
    scales: tuple[Any, Array]
    zero_points: tuple[Any, Array] | None


def widen_constants(subgraphs: Sequence[Any], buffers: list[Array]) -> None:
    """Gives each narrow constant a type of 8 bits, and a buffer of its own. Other narrow tensors stay unsupported."""
    widened: dict[tuple[int, int, int], int] = {}
    for tensor in (tensor for graph in subgraphs for tensor in graph.tensors or ()):
        if tensor.type not in _NARROW or tensor.sparsity or not 0 < tensor.buffer < len(buffers):
            continue
        (bits, wider), data = _NARROW[tensor.type], buffers[tensor.buffer]
        size = prod(map(int, () if tensor.shape is None else tensor.shape))
        if not data.size:
            continue
        if data.size != (size * bits + 7) // 8:
            raise InvalidModel(f"a tensor of {size} elements of {bits} bits holds {data.size} bytes")
        if (key := (tensor.buffer, tensor.type, size)) not in widened:
            limits.spend_bytes(size)
            codes, sign = unpack_codes(data, bits)[:size], np.uint8(1 << bits - 1 if wider == _TYPES.INT8 else 0)
            widened[key] = len(buffers)
            buffers.append((codes ^ sign) - sign)
        tensor.type, tensor.buffer = wider, widened[key]


def read_blockwise(content: bytes, subgraphs: Sequence[Any], buffers: Sequence[Array]) -> None:
    """The bindings misread these details in a TFLite file, and lack their last field. So they are read again."""
    root, code = circle.Model.Model.GetRootAs(content), _BLOCKWISE.get(content[4:8])
    for number, graph in enumerate(subgraphs):
        for position, tensor in enumerate(graph.tensors or ()):
            if tensor.quantization and tensor.quantization.detailsType == code:
                table = root.Subgraphs(number).Tensors(position).Quantization().Details()
                tensor.quantization.details = table and _blockwise(table, graph.tensors, buffers)


def _blockwise(table: Any, tensors: Sequence[Any], buffers: Sequence[Array]) -> Blockwise:
    def stored(index: int) -> tuple[Any, Array]:
        if not 0 <= index < len(tensors) or not 0 < tensors[index].buffer < len(buffers):
            raise InvalidModel(f"the scales or zero points of some blocks are tensor {index}, which is no constant")
        return tensors[index], buffers[tensors[index].buffer]

    scales, zero_points, size = (table.GetSlot(slot, 0, number_types.Int32Flags) for slot in _NUMBER_SLOTS)
    offset = table.Offset(_BLOCK_SHAPE)
    shape = table.GetVectorAsNumpy(number_types.Int32Flags, offset).tolist() if offset else []
    return Blockwise(tuple(shape or [size]), stored(scales), None if zero_points < 0 else stored(zero_points))
