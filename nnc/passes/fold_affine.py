"""Fold per-channel scales and shifts, such as batch norm, into the convolution before or after them."""

from collections import defaultdict
from functools import partial

import numpy as np

from nnc.ir import Array, Graph, Node, Value
from nnc.ir.size import Ties
from nnc.ops import Add, Conv, ConvTranspose, Div, Mul, Sub
from nnc.passes.matching import has_whole_weights, is_op, is_whole, per_channel_constant, sole_producer
from nnc.passes.rewrite import Declined, Rule, apply_rules, rewrite

# A folded input shift cancels after the products were rounded rather than before, so a large one would cost precision.
_LARGEST_FOLDED_SHIFT = 64
_AFFINE = (Add, Sub, Mul, Div)


def fold_affine(graph: Graph) -> Graph:
    with np.errstate(all="ignore"):  # What is not finite is declined.
        return apply_rules(graph, affine_rules(graph))


def affine_rules(graph: Graph) -> tuple[Rule, Rule]:
    """Those for a scale or shift after a layer, and before one."""
    ties, before = Ties(graph), is_op(*_AFFINE, node="affine", sole_user=True)
    return (
        Rule(_AFFINE, partial(_fold_into_producer, ties)),
        Rule([is_op(Conv, ConvTranspose)(before)], partial(_fold_into_user, ties)),
    )


def _fold_into_producer(ties: Ties, node: Node) -> Value | Declined | None:
    """conv(x, w, b) * s + t == conv(x, w * s, b * s + t)"""
    if (affine := _as_affine(node)) is None:
        return None
    result, scale, shift = affine
    conv = sole_producer(result, Conv, ConvTranspose)
    if conv is None or (parameters := _parameters(conv)) is None:
        return None
    weights, bias = parameters
    return _refitted(ties, conv, conv.inputs[0], scale.reshape(-1, *[1] * (weights.ndim - 1)), bias * scale + shift)


def _fold_into_user(ties: Ties, conv: Node, op: Conv | ConvTranspose, affine: Node) -> Value | Declined | None:
    """conv(x * s + t, w, b) == conv(x, w * s, b + sum(w * t)), if t == 0 or the layer is pointwise.

    A window may meet padding, which is not shifted. And one that the shift turns to zeros, as 1 - x does inside a mask,
    must give exactly the bias.
    """
    if (parts := _as_affine(affine)) is None or (parameters := _parameters(conv)) is None:
        return None
    (x, scale, shift), (weights, bias), groups = parts, parameters, op.groups

    def for_each_filter(vector: Array) -> Array:
        rows = np.repeat(vector.reshape(groups, -1), len(weights) // groups, axis=0)
        return rows.reshape(len(weights), *[1] * (weights.ndim - 2), -1)

    if shift.any():
        if isinstance(op, ConvTranspose) or op.window.is_padded:
            return Declined("the padding must not be shifted")
        if not op.window.is_pointwise:
            return Declined("a window that the shift turns to zeros would no longer give exactly the bias")
        terms = (weights * for_each_filter(shift)).reshape(len(weights), -1)
        if np.abs(terms).sum(axis=1).max() > _LARGEST_FOLDED_SHIFT:
            return Declined("the shift is so large that it would cost precision")
        bias = bias + terms.sum(axis=1, dtype=np.float64).astype(bias.dtype)
    return _refitted(ties, conv, x, for_each_filter(scale), bias)


def _as_affine(node: Node) -> tuple[Value, Array, Array] | None:
    """x, s and t such that the node computes x * s + t, for vectors s and t along the last axis."""
    constant_first = node.inputs[0].data is not None
    x, other = node.inputs[::-1] if constant_first else node.inputs
    if x.rank == 0 or x.shape != node.output.shape or (vector := per_channel_constant(other, x.shape)) is None:
        return None
    ones, zeros = np.ones_like(vector), np.zeros_like(vector)
    if node.op == Add:
        return x, ones, vector
    if node.op == Sub:
        return (x, -ones, vector) if constant_first else (x, ones, -vector)
    if node.op == Mul:
        return x, vector, zeros
    return None if constant_first else (x, 1 / vector, zeros)


def _parameters(conv: Node) -> tuple[Array, Array] | None:
    _, weights, bias = conv.inputs
    return None if weights.data is None or bias.data is None else (weights.data, bias.data)


def _refitted(ties: Ties, conv: Node, x: Value, factors: Array, bias: Array) -> Value | Declined:
    weights, not_finite = conv.inputs[1], Declined("the weights or the bias would not be finite")
    if not np.isfinite(bias).all():
        return not_finite
    if has_whole_weights(conv) and not (is_whole(factors) and is_whole(bias)):
        return Declined("the weights are whole numbers, whose sums must stay exact")
    if (factors == 1).all():
        return conv.rebuilt(x, weights, bias)
    if weights.data is None or not weights.sole_user or ties.group(weights):
        return Declined("the weights are shared with another layer, and would be stored twice")
    scaled = weights.data * factors
    return conv.rebuilt(x, scaled, bias) if np.isfinite(scaled).all() else not_finite


def separate_biases(graph: Graph) -> Graph:
    """conv(x, w, b) == conv(x, w, 0) + b, where layers share w but not b. A bias is packed among its weights."""
    ties = Ties(graph)
    biases: defaultdict[int | None, set[bytes]] = defaultdict(set)
    for node in graph.nodes:
        group = ties.group(node.inputs[1]) if isinstance(node.op, Conv) else None
        if group and (bias := node.inputs[2].data) is not None:
            biases[group].add(bias.tobytes())

    @rewrite(Conv)
    def separate(conv: Node) -> Value | None:
        x, weights, bias = conv.inputs
        if len(biases[ties.group(weights)]) < 2 or bias.data is None or not bias.data.any():
            return None
        return Add(conv.rebuilt(x, weights, np.zeros_like(bias.data)), bias, name=conv.name)

    return apply_rules(graph, [separate]) if biases else graph
