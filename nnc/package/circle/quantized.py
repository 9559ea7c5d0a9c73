"""Quantize(op(Dequantize(...))) as one operator on quantized tensors: the inverse of what the importer does.

What no quantized operator covers stays in float between DEQUANTIZE and QUANTIZE. That too imports back as it was.
"""

from dataclasses import replace

import numpy as np

from nnc import ops
from nnc.importers.boundary import node_quantization
from nnc.ir import FLOAT32, INT32, Array, Node, Quantization, TensorType, Value, constant
from nnc.ops.quantizing import Grid, known_data, stored_bytes, stored_form
from nnc.package.circle.builtin import Builtin, builtin_behind
from nnc.passes.matching import either_order, sole_producer
from nnc.passes.quantized import moves
from nnc.passes.quantized.filters import INT32_LIMIT, SAME_SCALE, exact_steps, multiply_by_stored_matrix
from nnc.passes.rewrite import rewrite, rules_of

# The axis of the weights that holds the output channels.
_FILTERS = {"CONV_2D": 0, "FULLY_CONNECTED": 0, "DEPTHWISE_CONV_2D": 3}
_ON_ANY_GRID = ("ADD", "SUB", "MUL", "MEAN", "SUM", "PRELU", "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1")
# Runtimes' kernels for these do not rescale, or assume the result's scale and zero point (given here for uint8).
_ON_ONE_GRID = ("AVERAGE_POOL_2D", "RESIZE_BILINEAR", "MAXIMUM", "MINIMUM")
_FIXED_GRIDS = {"SOFTMAX": (1 / 256, 0), "LOGISTIC": (1 / 256, 0), "TANH": (1 / 128, 128)}


@rewrite(ops.Quantize)
def quantize_before_moving(node: Node) -> Value | None:
    """quantize(move(x)) == move(quantize(x)), which brings a Quantize to the layer that it belongs to."""
    x, grid = node.inputs[0], Grid.known(*node.inputs[1:])
    if grid is None or not grid.is_uniform or grid.dtype not in ops.BYTES:
        return None
    if (form := stored_form(x)) and form[1].matches(grid):
        return form[0]
    if move := sole_producer(x, ops.Reshape, ops.Transpose):
        return move.rebuilt(grid.quantize(move.inputs[0]))
    if join := sole_producer(x, ops.Concat):
        return join.rebuilt(*map(grid.quantize, join.inputs))
    return None


@rewrite(ops.Add)
def absorb_bias(node: Node) -> Value | None:
    """conv(x, w, 0) + b == conv(x, w, b), for a quantized layer that had a matrix product's form."""
    for product, bias in either_order(node):
        conv = sole_producer(product, ops.Conv)
        if conv and stored_bytes(conv.inputs[0]) and bias.shape == product.shape[-1:] and known_data(bias) is not None:
            x, weights, own = conv.inputs
            return conv.rebuilt(x, weights, bias) if own.data is not None and not own.data.any() else None
    return None


@rewrite(ops.Quantize, ops.Dequantize)
def spell_out_irregular_quantization(node: Node) -> Value | None:
    """A tensor's quantization is constant, and varies along at most one axis."""
    x, scale, zero_point = node.inputs
    stated = node_quantization(node)
    if stated and min(stated.scale) >= 0 and max(stated.scale) > 0 and x.shape == node.output.shape:
        return None
    if isinstance(node.op, ops.Dequantize):
        return ops.Mul(ops.Cast(FLOAT32)(ops.Sub(*map(ops.Cast(INT32), (x, zero_point)))), scale)
    limits, steps = np.iinfo(zero_point.dtype), ops.Add(ops.Round(ops.Div(x, scale)), ops.Cast(FLOAT32)(zero_point))
    return ops.Cast(zero_point.dtype)(ops.clip(steps, limits.min, limits.max))


@rewrite(ops.IntegerConv)
def convolve_at_scale_one(node: Node) -> Value | None:
    """Bare sums, as ONNX's ConvInteger has them, are a convolution whose scales are all 1."""
    op, (x, weights, bias) = node.op, node.inputs
    assert isinstance(op, ops.IntegerConv)
    if weights.data is None or weights.dtype not in ops.BYTES or op.window.rank > 2:
        return None
    one, zeros = np.ones((), FLOAT32), np.zeros(bias.shape, FLOAT32)
    real = [Grid(one, np.array(z, v.dtype)).dequantize(v) for v, z in ((x, op.input_zero), (weights, op.weight_zero))]
    sums = Grid(one, np.zeros((), INT32)).quantize(ops.Conv(op.window, op.groups)(*real, zeros))
    return sums if bias.data is not None and not bias.data.any() else ops.Add(sums, bias)


@rewrite(ops.Quantize)
def fuse_quantization(node: Node) -> Value | None:
    y, writes = node.output, node_quantization(node)
    found = builtin_behind(node.inputs[0], *_FILTERS, *_ON_ANY_GRID, *_ON_ONE_GRID, *_FIXED_GRIDS)
    if found is None or writes is None or writes.axis is not None or y.dtype not in ops.BYTES:
        return None
    layer, op = found
    operands = (
        _filter_operands(layer) if op.code in _FILTERS else [_stored(x) for x in layer.inputs if x.dtype == FLOAT32]
    )
    stored = [
        pair for pair in operands if pair and pair[0].dtype in (y.dtype, INT32 if op.code in _FILTERS else y.dtype)
    ]
    if len(stored) < len(operands) or stored[0][0].dtype != y.dtype:
        return None
    values, reads = zip(*stored, strict=True)
    if any(each.axis is not None for each in (reads[:1] if op.code in _FILTERS else reads)):
        return None
    if op.code in _ON_ONE_GRID and set(reads) != {writes}:
        return None
    if _FIXED_GRIDS.get(op.code) not in (None, (writes.scale[0], writes.zero_point[0] - np.iinfo(y.dtype).min)):
        return None
    fused = replace(op, results=(TensorType(y.shape, y.dtype),), reads=reads, writes=writes)
    return layer.rebuilt(*values, *layer.inputs[len(values) :], op=fused)


def _stored(x: Value) -> tuple[Value, Quantization] | None:
    form = stored_form(x)
    stated = node_quantization(x.producer) if form and x.producer else None
    return (form[0], stated) if form and stated else None


def _filter_operands(layer: Node) -> list[tuple[Value, Quantization] | None]:
    """int8 weights are symmetric, uint8 weights have one scale, and the bias is in steps of the sums."""
    x, weights = map(_stored, layer.inputs[:2])
    if x is None or weights is None or weights[0].data is None or weights[0].dtype not in ops.BYTES:
        return [None]
    filters, grid = weights[0].data, weights[1]
    if shift := int(np.iinfo(x[0].dtype).min - np.iinfo(filters.dtype).min):
        filters = (filters.astype(np.int16) + shift).astype(x[0].dtype)
        grid = replace(grid, zero_point=tuple(zero + shift for zero in grid.zero_point))
    fits = grid.axis is None if filters.dtype == np.uint8 else not any(grid.zero_point)
    if not fits or grid.axis not in (None, _FILTERS[layer.op.kind]) or x[1].axis is not None:
        return [None]
    scale = np.float32(x[1].scale[0]) * np.array(grid.scale, FLOAT32)
    if (steps := _bias_steps(layer.inputs[2], scale)) is None:
        return [None]
    bias_grid = Quantization(tuple(scale.tolist()), (0,) * len(scale), None if grid.axis is None else 0)
    return [x, (constant(filters, name=weights[0].name), grid), (constant(steps, INT32), bias_grid)]


def _stored_steps(bias: Value, scale: Array) -> Array | None:
    if (form := stored_form(bias)) is None or form[1].zero_point.any():
        return None
    return form[0].data if np.allclose(form[1].scale, scale, rtol=SAME_SCALE, atol=0) else None


def _bias_steps(bias: Value, scale: Array) -> Array | None:
    if (stored := _stored_steps(bias, scale)) is not None:
        return stored
    if (real := known_data(bias)) is None or not scale.all():
        return None
    steps = np.rint(real.astype(np.float64) / scale.astype(np.float64))
    return steps if (np.abs(steps) <= INT32_LIMIT).all() else None


@rewrite(Builtin)
def write_bias_in_float(node: Node) -> Value | None:
    """Runtimes dequantize no int32. Where a layer stays in float, so does its bias, if that gives the integers back."""
    if node.op.kind not in _FILTERS or node.output.dtype != FLOAT32 or stored_form(bias := node.inputs[2]) is None:
        return None
    x, weights = map(stored_form, node.inputs[:2])
    if x is None or weights is None or not x[1].is_uniform:
        return node.rebuilt(*node.inputs[:2], real) if (real := known_data(bias)) is not None else None
    scale = x[1].scale * weights[1].scale.reshape(-1)
    if scale.size not in (1, bias.size) or (steps := _stored_steps(bias, scale)) is None:
        return None
    real = steps.astype(FLOAT32) * scale
    return node.rebuilt(*node.inputs[:2], real) if np.array_equal(np.asarray(exact_steps(real, scale)), steps) else None


@rewrite(ops.Quantize)
def write_quantize(node: Node) -> Value:
    x, y = node.inputs[0], node.output
    op = Builtin("QUANTIZE", (TensorType(y.shape, y.dtype),), writes=node_quantization(node))
    if stored_bytes(x) and y.dtype in ops.BYTES and (found := _stored(x)):
        return replace(op, reads=(found[1],))(found[0])
    return op(x)


@rewrite(ops.Dequantize)
def write_dequantize(node: Node) -> Value:
    return Builtin("DEQUANTIZE", (node.output.type,), reads=(node_quantization(node),))(node.inputs[0])


SPELLING = [
    *rules_of(moves),
    multiply_by_stored_matrix,
    absorb_bias,
    quantize_before_moving,
    spell_out_irregular_quantization,
    convolve_at_scale_one,
]
