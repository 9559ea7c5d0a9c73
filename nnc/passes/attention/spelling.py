"""Attention, rotary embeddings and caches in terms of simpler operators."""

from math import prod

import numpy as np

from nnc import ops
from nnc.ir import INT32, Node, Value
from nnc.ops import Guard
from nnc.passes.rewrite import rewrite


@rewrite(ops.Attention)
def spell_out_attention(node: Node, op: ops.Attention) -> Value:
    q, k, v, masks, span, sinks = op.split(node.inputs)
    (batch, heads, queries, _), (_, key_heads, keys, _) = q.shape, k.shape

    def by_group(x: Value) -> Value:
        """The queries that share a head of keys, as the rows of one matrix."""
        return ops.reshape(x, (batch, key_heads, heads // key_heads * queries, x.shape[3]))

    products = ops.MatMul()(by_group(ops.Mul(q, op.scale)), ops.transpose(k, (0, 1, 3, 2)))
    scores = ops.reshape(products, (batch, heads, queries, keys))
    if op.softcap:
        scores = ops.Mul(ops.Tanh(ops.Div(scores, op.softcap)), op.softcap)
    for mask, fill in zip(masks, op.fills, strict=True):
        scores = ops.Add(scores, mask) if fill is None else ops.Where(mask, scores, fill)
    if span:
        positions = ops.arange(keys, INT32)
        sees = ops.And(ops.LessEqual(span[0], positions), ops.Less(positions, span[1]))
        scores = ops.Where(sees, scores, -np.inf)
        if sees.data is None or not sees.data.any(2).all():
            is_seen = ops.Reduce("max", (1, 2))(sees)
            v = ops.Where(ops.transpose(is_seen, (0, 1, 3, 2)), v, 0)
    if sinks:
        scores = ops.concat([scores, ops.broadcast_to(sinks[0], (batch, heads, queries, 1))], 3)
    weights = ops.slice_axes(ops.Softmax(3)(scores), {3: slice(keys)})
    if op.guard is Guard.EMPTY:
        weights = ops.Where(ops.Equal(ops.Reduce("max", (3,))(scores), -np.inf), 0, weights)
    elif op.guard is Guard.NAN:
        weights = ops.Where(ops.Equal(weights, weights), weights, 0)
    return ops.reshape(ops.MatMul()(by_group(weights), v), node.output.shape)


@rewrite(ops.Rotary)
def spell_out_rotary(node: Node, op: ops.Rotary) -> Value:
    x, cos, sin = node.inputs
    turned = ops.slice_axes(x, {3: slice(cos.shape[3])})
    a, b = (ops.slice_axes(x, {3: half}) for half in op.halves(cos.shape[3]))
    pairs = [ops.Neg(b), a]
    if op.is_interleaved:  # As columns, so that the rank stays one that every format has.
        pairs = [ops.reshape(half, (half.size, 1)) for half in pairs]
    partners = ops.reshape(ops.concat(pairs, -1), turned.shape)
    rest = ops.slice_axes(x, {3: slice(cos.shape[3], None)})
    return ops.concat([ops.Add(ops.Mul(turned, cos), ops.Mul(partners, sin)), rest], 3)


@rewrite(ops.Append)
def spell_out_append(node: Node, op: ops.Append) -> Value:
    """Each row of the result is picked from the past, the new rows or a row of zeros. Nothing checks the lengths."""
    past, new, kept = node.inputs
    lines, old, added = prod(past.shape[1 : op.axis]), past.shape[op.axis], new.shape[op.axis]
    rows = ops.pad(ops.concat([past, new], op.axis), [(0, int(axis == op.axis)) for axis in range(past.rank)])
    places, kept = ops.arange(op.extent, INT32), ops.reshape(kept, (kept.size, 1, 1))
    picked = ops.Where(ops.Less(places, kept), places, ops.Min(ops.Sub(ops.Add(places, old), kept), old + added))
    starts = ops.Mul(ops.reshape(ops.arange(kept.size * lines, INT32), (kept.size, lines, 1)), old + added + 1)
    table = ops.reshape(rows, (prod(rows.shape[: op.axis + 1]), prod(past.shape[op.axis + 1 :])))
    return ops.reshape(ops.Gather(0)(table, ops.Add(picked, starts)), node.output.shape)
