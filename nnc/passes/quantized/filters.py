"""Convolutions and dense layers on 8-bit operands sum in int32, whatever becomes of the result."""

import numpy as np

from nnc.ir import FLOAT32, INT32, Array, Node, Value
from nnc.ops import BYTES, Add, Conv, ConvTranspose, IntegerConv, MatMul, reshape
from nnc.ops.quantizing import Grid, has_integer_kernel, integer_conv, known_data, stored_bytes, stored_form
from nnc.passes.legalize.conv_transpose import split_into_phases
from nnc.passes.matching import Var, compact, per_channel_constant, sole_producer
from nnc.passes.rewrite import Replacement, rewrite
from nnc.passes.simplify.layers import as_dense

INT32_LIMIT = 2**31 - 1
# Two float32 scales that were rounded from the same product differ by less.
SAME_SCALE = 1e-6


@rewrite(Conv)
def convolve_stored(node: Node, op: Conv) -> Value | None:
    """conv(sx * (x - zx), sw * (w - zw), b) == sx * sw * conv(x - zx, w - zw) + b"""
    form, filters = stored_bytes(node.inputs[0]), _stored_filters(node.inputs[1], axis=0)
    if form is None or filters is None or not has_integer_kernel(op):
        return None
    (x, grid), (weights, weight_grid), bias = form, filters, node.inputs[2]
    sums = integer_conv(op, x, int(grid.zero_point), weights, weight_grid.zero_point)
    scale = compact(grid.scale * weight_grid.scale.reshape(-1)).squeeze()
    product = Grid(scale, np.zeros((), INT32)).dequantize(sums)
    if np.any(largest_sums(sums) > INT32_LIMIT):
        return None
    if bias.data is not None and not bias.data.any():
        return product
    steps = None if bias.data is None else exact_steps(bias.data, scale)
    return Add(product, bias if steps is None else Grid(scale, np.zeros((), INT32)).dequantize(steps))


def exact_steps(bias: Array, scale: Array) -> Array | None:
    """The integers that a float bias was dequantized from, if each element is one."""
    with np.errstate(all="ignore"):
        steps = np.rint(bias.astype(np.float64) / scale).astype(INT32)
        return steps if np.array_equal(steps.astype(FLOAT32) * scale, bias) else None


@rewrite(Var("product") + Var("bias"))
def fold_stored_bias(node: Node, product: Value, bias: Value) -> Value | None:
    """s * sums + s * b == s * (sums + b), for a bias that is stored in the sums' own steps."""
    sums, offsets = stored_form(product), stored_form(bias)
    if not (sums and offsets and product.sole_user) or per_channel_constant(offsets[0], product.shape) is None:
        return None
    (stored, grid), (steps, bias_grid) = sums, offsets
    is_aligned = np.allclose(bias_grid.scale, grid.scale, rtol=SAME_SCALE, atol=0) and not bias_grid.zero_point.any()
    biased = with_bias(stored, steps.data) if is_aligned and steps.data is not None else None
    return biased and grid.dequantize(biased)


@rewrite(MatMul)
def multiply_by_stored_matrix(node: Node) -> Value | None:
    """x @ w is a convolution with a pointwise window."""
    x, matrix = node.inputs
    dense = as_dense(x, matrix) if stored_bytes(x) and _stored_filters(matrix, axis=-1) else None
    return dense and reshape(dense, node.output.shape)


@rewrite(ConvTranspose)
def split_stored_phases(node: Node, op: ConvTranspose) -> Replacement:
    fits = stored_bytes(node.inputs[0]) and _stored_filters(node.inputs[1], axis=0) and op.window.rank <= 2
    return split_into_phases.build(node) if fits else None


def largest_sums(sums: Value) -> Array:
    """A bound on the magnitude of int32 values, for each channel."""
    node = sums.producer
    if node is None or not isinstance(node.op, IntegerConv):
        return np.array(float(INT32_LIMIT))
    weights, bias = (np.asarray(known_data(value)) for value in node.inputs[1:])
    centred = np.abs(weights.astype(np.int16) - node.op.weight_zero).reshape(len(weights), -1)
    limits = np.iinfo(node.inputs[0].dtype)
    reach = max(limits.max - node.op.input_zero, node.op.input_zero - limits.min)
    return np.asarray(centred.sum(axis=1, dtype=np.float64) * reach + np.abs(bias.astype(np.float64)))


def with_bias(sums: Value, steps: Array) -> Value | None:
    """An integer convolution with more bias, unless it could overflow."""
    conv = sole_producer(sums, IntegerConv)
    if conv is None or steps.shape[-1:] not in ((), (steps.size,)) or steps.size not in (1, sums.shape[-1]):
        return None
    if steps.ndim > sums.rank or not np.all(largest_sums(sums) + np.abs(steps.astype(np.float64)) <= INT32_LIMIT):
        return None
    x, weights, bias = conv.inputs
    return conv.rebuilt(x, weights, Add(bias, steps.astype(INT32).reshape(-1)))


def _stored_filters(weights: Value, axis: int) -> tuple[Array, Grid] | None:
    """Constant 8-bit weights whose grid varies only along `axis`, that of the output channels."""
    if (form := stored_form(weights)) is None or (stored := form[0].data) is None or stored.dtype not in BYTES:
        return None
    grid = form[1]
    for array in grid.scale, grid.zero_point:
        if array.size != (((1,) * weights.rank + array.shape)[-weights.rank :])[axis]:
            return None
    return (stored, grid) if np.isfinite(grid.scale).all() else None
