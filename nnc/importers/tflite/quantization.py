"""Quantized tensors. A converter sees real numbers, and what it builds is quantized to the type in the file."""

from collections.abc import Sequence
from functools import wraps
from math import prod
from typing import Any

import numpy as np

from nnc.errors import Unsupported
from nnc.importers.source import Converter
from nnc.importers.tflite.file import items, text
from nnc.importers.tflite.low_bit import Blockwise
from nnc.importers.tflite.tensors import element_type, is_integer, stored_values
from nnc.ir import FLOAT32, INT32, INT64, Array, DType, Quantization, Value, constant, divide_up
from nnc.ops import require
from nnc.ops.low_bit import dequantize_blocks
from nnc.ops.quantizing import Grid, stored_form

# LiteRT hands these the stored integers, whatever the scales say.
_ON_STORED_VALUES = frozenset(
    {"BITCAST", "BROADCAST_TO", "CAST", "DENSIFY", "EXPAND_DIMS", "GATHER", "GATHER_ND", "RANK", "RESHAPE", "SHAPE"}
    | {"REVERSE_V2", "SLICE", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"}
    | {"STABLEHLO_COMPOSITE"}
)
# The positions of the input, the weights and the bias. A bias is in steps of the other two's product.
_FILTERS = {
    "CONV_2D": (0, 1, 2),
    "CONV_3D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
# To any other operator an integer of 32 or 64 bits is a plain number, even if the file gives it a scale.
_ON_WIDE_VALUES = frozenset(
    {*_FILTERS, "BATCH_MATMUL", "DEQUANTIZE", "QUANTIZE", "LSTM", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"}
)
# Their float results do not mean that their weights are a hybrid layer's.
_FROM_QUANTIZED = ("DEQUANTIZE", "TFLite_Detection_PostProcess")
_PER_CHANNEL = "quantize it per channel, or its weights in blocks along one axis"


def quantization_of(tensor: Any) -> Quantization | None:
    """Converters also leave ranges and scales on float tensors, where they mean nothing."""
    table, name = tensor.quantization, text(tensor.name)
    if table is None or not is_integer(tensor):
        return None
    if table.detailsType:
        raise Unsupported(f"the tensor {name!r} has a kind of quantization that nnc cannot read here", _PER_CHANNEL)
    scales, zero_points, shape = items(table.scale), items(table.zeroPoint) or [0], items(tensor.shape)
    if not any(scales):
        return None
    limits = np.iinfo(element_type(tensor.type))
    require(all(0 <= scale < np.inf for scale in scales), f"a scale of {name!r} is negative or not finite")
    require(all(limits.min <= zero <= limits.max for zero in zero_points), f"a zero point of {name!r} is out of range")
    if len(set(zero_points)) == 1:
        zero_points = zero_points[:1] * len(scales)
    require(len(zero_points) == len(scales), f"{name!r} has {len(scales)} scales but {len(zero_points)} zero points")
    if len(scales) == 1:
        return Quantization(tuple(scales), tuple(zero_points))
    axis = 0 if len(shape) == 1 else table.quantizedDimension  # Early converters gave a bias its weights' axis.
    fits = 0 <= axis < len(shape) and shape[axis] == len(scales)
    require(fits, f"the {len(scales)} scales of {name!r} do not fit axis {axis} of {shape}")
    return Quantization(tuple(scales), tuple(zero_points), axis)


def on_real_values(kind: str, converter: Converter, inputs: Sequence[Any], outputs: Sequence[Any]) -> Converter:
    """`inputs` and `outputs` are the operator's tensor tables, None where one is omitted."""
    given = [_blocks_for(kind, tensor) or _quantization_for(kind, tensor) for tensor in inputs]
    wanted = [_quantization_for(kind, tensor) for tensor in outputs]
    if not any([*given, *wanted]):
        return converter
    is_hybrid = any(t and element_type(t.type) == FLOAT32 for t in outputs) and kind not in _FROM_QUANTIZED

    @wraps(converter)
    def convert(*stored: Value | None, **options: Any) -> list[Value | None]:
        operands = [(x and q and _real(x, q, is_hybrid)) or x for x, q in zip(stored, given, strict=False)]
        if kind in _FILTERS:
            _scale_bias(operands, stored, *_FILTERS[kind])
        built = converter(*operands, **options)
        results = [built] if isinstance(built, Value) else built
        return [x and _stored(x, tensor, q) for x, tensor, q in zip(results, outputs, wanted, strict=False)]

    return convert


def _quantization_for(kind: str, tensor: Any) -> Quantization | None:
    if tensor is None or kind in _ON_STORED_VALUES or not is_integer(tensor):
        return None
    return quantization_of(tensor) if element_type(tensor.type).itemsize <= 2 or kind in _ON_WIDE_VALUES else None


def _blocks_for(kind: str, tensor: Any) -> Blockwise | None:
    details = None if tensor is None or kind in _ON_STORED_VALUES else getattr(tensor.quantization, "details", None)
    return details if isinstance(details, Blockwise) and is_integer(tensor) else None


def _real_in_blocks(stored: Value, blocks: Blockwise) -> Value:
    shape = (1,) * (stored.rank - len(blocks.shape)) + blocks.shape
    require(len(shape) == stored.rank and min(shape) > 0, f"blocks of {list(shape)} do not fit {stored.type}")
    axis, *others = [axis for axis, extent in enumerate(shape) if extent > 1] or [0]
    if others or stored.data is None:
        raise Unsupported(f"its operand {stored.type} is computed, or has blocks along several axes", _PER_CHANNEL)
    counts = [divide_up(extent, block) for extent, block in zip(stored.data.shape, shape, strict=True)]

    def grid(part: tuple[Any, Array], dtype: DType) -> Array:
        values = stored_values(*part)
        require(values is not None and values.size == prod(counts), f"its scales do not fit {stored.type} in blocks")
        converted = np.asarray(values).astype(dtype).reshape(counts)
        require(np.array_equal(converted.flat, np.asarray(values).flat), "a scale is NaN, or a zero point out of range")
        return converted

    zero_points = grid(blocks.zero_points, stored.dtype) if blocks.zero_points else np.zeros((), stored.dtype)
    return dequantize_blocks(stored, grid(blocks.scales, FLOAT32), zero_points, axis, shape[axis])


def _real(stored: Value, quantization: Quantization | Blockwise, is_hybrid: bool) -> Value:
    if isinstance(quantization, Blockwise):
        return _real_in_blocks(stored, quantization)
    if is_hybrid and stored.dtype == np.uint8 and stored.data is not None and not any(quantization.zero_point):
        stored = constant(stored.data.view(np.int8))  # Before int8 existed, its weights were labelled uint8.
    return _dequantized(stored, Grid.of(quantization, stored.dtype, stored.rank))


def _dequantized(stored: Value, grid: Grid) -> Value:
    if stored.dtype == INT64 and stored.data is not None:  # The bias of a layer on 16 bits.
        return constant((stored.data - grid.zero_point) * grid.scale, FLOAT32)
    return grid.dequantize(stored)


def _scale_bias(operands: list[Value | None], stored: Sequence[Value | None], *positions: int) -> None:
    """LiteRT never reads the bias's own scale, and some files leave it out."""
    if positions[-1] >= len(operands) or (bias := stored[positions[-1]]) is None or bias.dtype not in (INT32, INT64):
        return
    x, weights = (operand and stored_form(operand) for operand in (operands[k] for k in positions[:2]))
    if x and weights:
        scale = (x[1].scale * weights[1].scale).squeeze()
        operands[positions[-1]] = _dequantized(bias, Grid(scale, np.zeros((), bias.dtype)))


def _stored(result: Value, tensor: Any, quantization: Quantization | None) -> Value:
    if tensor is None or not is_integer(tensor) or (result.dtype != FLOAT32 and quantization is None):
        return result
    name = text(tensor.name)
    require(result.dtype == FLOAT32, f"its result {name!r} has a scale, but its operands have none")
    require(quantization is not None and all(quantization.scale), f"its result {name!r} is an integer without a scale")
    assert quantization is not None
    return Grid.of(quantization, element_type(tensor.type), result.rank).quantize(result)
