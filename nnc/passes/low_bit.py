"""Weights of 4 or 8 bits in float layers: keeping them small, and expanding them where nothing can read them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import FLOAT32, Array, Graph, Node, Value, all_nodes, constant, most
from nnc.ops.low_bit import (
    BLOCK_MULTIPLE,
    DequantizeBlocks,
    IntegerLowBitDense,
    LowBit,
    LowBitDense,
    LowBitGather,
    QuantizeGroups,
)
from nnc.ops.low_bit_matrix import LowBitMatrix, in_int8
from nnc.passes.control import inside_bodies
from nnc.passes.matching import X, is_op, producer
from nnc.passes.rewrite import Replacement, Rule, apply_rules, rewrite
from nnc.passes.simplify.arithmetic import fold_constants

NAME = "low-bit-weights"
OPTIMISATIONS = {NAME: "keep the 4-bit and 8-bit weights of float layers small, and widen them as they are used"}
ACTIVATIONS = ("int8", "float32")
FEWEST_BYTE_WEIGHTS = 1024  # Of a convolution: fewer are not worth widening.

_DEQUANTIZING = (ops.Dequantize, DequantizeBlocks)
_FEW_PIXELS = 16  # So few wait for their weights, and so gain from small ones.
_SHORTEST_BLOCK = BLOCK_MULTIPLE // 2  # A shorter one would be mostly padding and scale.


def keep_low_bit_weights(graph: Graph, in_convolutions: bool = False) -> Graph:
    """Always in dense layers and lookups. In convolutions it costs some speed."""
    convolutions = [dense_with_stored, convolve_with_steps] if in_convolutions else [few_pixels_with_stored]
    rules = [multiply_by_stored, gather_from_stored, *convolutions]
    return _everywhere(graph, _DEQUANTIZING, rules)


def dequantize_blocks(graph: Graph) -> Graph:
    """Those that are left, because no layer can read them as they are."""
    return _everywhere(graph, (DequantizeBlocks,), [expand_blocks, fold_constants])


def expand_low_bit_weights(graph: Graph) -> Graph:
    """The same layers on float weights. Activations are no longer rounded, which models allow but never demand."""
    return _everywhere(dequantize_blocks(graph), (LowBit,), [in_floats, expand_dense, expand_gather])


def with_activations(graph: Graph, dtype: str) -> Graph:
    """Every dense layer with low-bit weights takes its input in one of ACTIVATIONS."""
    changed = _everywhere(keep_low_bit_weights(graph), (LowBitDense,), [in_integers if dtype == "int8" else in_floats])
    changed.before_integers = graph.before_integers
    return changed


def _everywhere(graph: Graph, kinds: tuple[type, ...], rules: Sequence[Rule]) -> Graph:
    if not any(isinstance(node.op, kinds) for node in all_nodes(graph)):
        return graph
    return apply_rules(inside_bodies(graph, lambda body: _everywhere(body, kinds, rules)), rules)


@rewrite(ops.MatMul)
def multiply_by_stored(node: Node) -> Value | None:
    x, weights = node.inputs
    matrix = None if x.data is not None or prod(weights.shape[:-2]) != 1 else _stored_matrix(weights, weights.rank - 1)
    return ops.reshape(matrix.multiply(x), node.output.shape) if matrix else None


def suits_dense_kernel(conv: Node) -> bool:
    """A dense layer does, and so does a 1x1 convolution whose weights outweigh its input."""
    (x, weights, _), op = conv.inputs, conv.op
    is_dense = isinstance(op, ops.Conv) and op.window.is_pointwise and op.groups == 1
    return is_dense and x.data is None and (x.rank <= 3 or most(x.size) <= most(weights.size))


@rewrite(ops.Conv)
def dense_with_stored(node: Node) -> Value | None:
    x, weights, bias = node.inputs
    matrix = _stored_matrix(weights, 0) if suits_dense_kernel(node) else None
    return _biased(matrix.multiply(x), bias) if matrix else None


@rewrite(ops.Conv)
def few_pixels_with_stored(node: Node) -> Replacement:
    x = node.inputs[0]
    return dense_with_stored.build(node) if x.rank <= 3 or most(prod(x.shape[:-1])) <= _FEW_PIXELS else None


@rewrite(ops.Conv)
def convolve_with_steps(node: Node) -> Value | None:
    """conv(x, s * (w - z), b) == conv(x, w - z, 0) * s + b, whose weights the CPU stores as bytes."""
    (x, weights, bias), moves = node.inputs, []
    if x.data is not None or weights.shape[-1] == 1 or most(weights.size) < FEWEST_BYTE_WEIGHTS:
        return None
    while move := producer(weights, ops.Reshape, ops.Transpose):
        moves.append(move.op)
        weights = move.inputs[0]
    if (arrays := _stored_bytes(producer(weights, ops.Dequantize))) is None:
        return None
    stored, scale, zero_point = arrays
    steps, scales = stored.astype(FLOAT32) - zero_point, np.broadcast_to(scale, stored.shape)
    for op in reversed(moves):
        (steps,), (scales,) = op.run([steps]), op.run([scales])
    scales = scales.reshape(len(steps), -1)
    if not (scales == scales[:, :1]).all():
        return None
    return _biased(ops.Mul(node.rebuilt(x, steps, np.zeros(len(steps), FLOAT32)), scales[:, 0].copy()), bias)


def _stored_bytes(node: Node | None) -> list[Array] | None:
    """The operands of a node that dequantizes constant bytes, with finite scales."""
    arrays = [x.data for x in node.inputs if x.data is not None] if node else []
    if not node or len(arrays) < len(node.inputs):
        return None
    fits = arrays[0].dtype in ops.BYTES and arrays[0].shape == node.output.shape and np.isfinite(arrays[1]).all()
    return arrays if fits and arrays[0].size else None


def _biased(product: Value, bias: Value) -> Value:
    return product if bias.data is not None and not bias.data.any() else ops.Add(product, bias)


@rewrite(ops.Gather)
def gather_from_stored(node: Node, op: ops.Gather) -> Value | None:
    """Rows come from a matrix. Otherwise gather(dequantize(x)) == dequantize(gather(x)), on the scales as well."""
    table, indices = node.inputs
    if indices.data is not None:
        return None
    if table.rank == 2 and op.axis == 0 and (matrix := _stored_matrix(table, 0)):
        return matrix.gather(indices)
    if (source := producer(table, ops.Dequantize)) is None or _stored_bytes(source) is None:
        return None

    def picked(x: Value) -> Value:
        x = ops.reshape(x, (1,) * (table.rank - x.rank) + x.shape)
        if x.shape[op.axis] == table.shape[op.axis]:
            return op(x, indices)
        return ops.reshape(x, (*x.shape[: op.axis], *[1] * indices.rank, *x.shape[op.axis + 1 :]))

    return ops.Dequantize()(*map(picked, source.inputs))


def _stored_matrix(weights: Value, row_axis: int) -> LowBitMatrix | None:
    """If `weights` is dequantized from constant bytes, and has one more axis of any length: the depth."""
    axes = _long_axes(weights)
    if len(axes) != 2 or row_axis not in axes:
        return None
    is_transposed = axes[0] != row_axis
    while move := producer(weights, ops.Reshape, ops.Transpose):
        source = move.inputs[0]
        if isinstance(move.op, ops.Transpose):
            first, second = (move.op.permutation[axis] for axis in _long_axes(weights))
            is_transposed ^= first > second
        elif [n for n in source.shape if n != 1] != [n for n in weights.shape if n != 1]:
            return None
        weights = source
    if (node := producer(weights, *_DEQUANTIZING)) is None or (arrays := _stored_bytes(node)) is None:
        return None
    rows, depth = _long_axes(weights)[:: -1 if is_transposed else 1]

    def as_matrix(array: Array) -> Array:
        moved = np.moveaxis(array.reshape((1,) * (weights.rank - array.ndim) + array.shape), (rows, depth), (0, 1))
        return moved.reshape(moved.shape[:2])

    stored, scales, zeros = map(as_matrix, arrays)
    if isinstance(node.op, DequantizeBlocks):
        block = min(node.op.block, stored.shape[1]) if node.op.axis == depth else 1
    else:
        block = stored.shape[1] if scales.shape[1] == zeros.shape[1] == 1 else 1
    return LowBitMatrix.of(stored, scales, zeros, block) if block >= _SHORTEST_BLOCK else None


def _long_axes(x: Value) -> list[int]:
    return [axis for axis, extent in enumerate(x.shape) if extent != 1]


@rewrite(LowBitDense)
def in_integers(node: Node, op: LowBitDense) -> Value | None:
    return None if isinstance(op, IntegerLowBitDense) else in_int8(op, *node.inputs)


@rewrite(is_op(IntegerLowBitDense)(is_op(QuantizeGroups)(X)))
def in_floats(node: Node, op: IntegerLowBitDense, x: Value) -> Value:
    return LowBitDense(op.bits)(x, *node.inputs[-3:])


@rewrite(LowBitDense)
def expand_dense(node: Node, op: LowBitDense) -> Value | None:
    if isinstance(op, IntegerLowBitDense):
        return None
    x = node.inputs[0]
    product = ops.MatMul()(ops.unsqueeze(x, [0] * (x.rank == 1)), _widened(node, op).T)
    return ops.reshape(product, node.output.shape)


@rewrite(LowBitGather)
def expand_gather(node: Node, op: LowBitGather) -> Value:
    return ops.Gather(0)(_widened(node, op), node.inputs[0])


@rewrite(DequantizeBlocks)
def expand_blocks(node: Node) -> Value:
    return constant(node.op.run([np.asarray(x.data) for x in node.inputs])[0])


def _widened(node: Node, op: LowBit) -> Array:
    return op.widened(*(np.asarray(x.data) for x in node.inputs[-3:]))
