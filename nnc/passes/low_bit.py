"""Weights of 4 or 8 bits in float layers: keeping them small, and expanding them where nothing can read them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import Array, Graph, Node, Value, all_nodes, constant, most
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
from nnc.passes.rewrite import Rule, apply_rules, rewrite
from nnc.passes.simplify.arithmetic import fold_constants

NAME = "low-bit-weights"
OPTIMISATIONS = {NAME: "keep the 4-bit and 8-bit weights of float layers small, and widen them as they are used"}
ACTIVATIONS = ("int8", "float32")

_DEQUANTIZING = (ops.Dequantize, DequantizeBlocks)
_SHORTEST_BLOCK = BLOCK_MULTIPLE // 2  # A shorter one would be mostly padding and scale.


def keep_low_bit_weights(graph: Graph) -> Graph:
    return _everywhere(graph, _DEQUANTIZING, [multiply_by_stored, convolve_with_stored, gather_from_stored])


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


@rewrite(ops.Conv)
def convolve_with_stored(node: Node, op: ops.Conv) -> Value | None:
    """For a dense layer, and for a 1x1 convolution whose weights outweigh its input."""
    x, weights, bias = node.inputs
    if not op.window.is_pointwise or op.groups > 1 or (x.rank > 3 and most(x.size) > most(weights.size)):
        return None
    if x.data is not None or (matrix := _stored_matrix(weights, 0)) is None:
        return None
    product = matrix.multiply(x)
    return product if bias.data is not None and not bias.data.any() else ops.Add(product, bias)


@rewrite(ops.Gather)
def gather_from_stored(node: Node, op: ops.Gather) -> Value | None:
    """Rows come from a matrix. Otherwise gather(dequantize(x)) == dequantize(gather(x)), on the scales as well."""
    table, indices = node.inputs
    if indices.data is not None:
        return None
    if table.rank == 2 and op.axis == 0 and (matrix := _stored_matrix(table, 0)):
        return matrix.gather(indices)
    source = producer(table, ops.Dequantize)
    if source is None or any(x.data is None for x in source.inputs) or source.inputs[0].shape != table.shape:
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
    if (node := producer(weights, *_DEQUANTIZING)) is None:
        return None
    arrays = [x.data for x in node.inputs if x.data is not None]
    if len(arrays) < 3 or arrays[0].dtype not in ops.BYTES or arrays[0].shape != weights.shape:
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
    fits = stored.size and block >= _SHORTEST_BLOCK and np.isfinite(scales).all()
    return LowBitMatrix.of(stored, scales, zeros, block) if fits else None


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
