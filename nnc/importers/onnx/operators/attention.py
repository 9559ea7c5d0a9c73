"""Attention and rotary embeddings, and the parts that ONNX Runtime's own variants share with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.importers.onnx.operators.common import converts
from nnc.importers.operands import cast, require_integers, require_rank
from nnc.ir import BOOL, INT32, Extent, Value, constant, fixed

Given = Value | None


def split_heads(x: Value, heads: int) -> Value:
    """[batch, positions, heads * depth] as [batch, heads, positions, depth]."""
    require_rank(x, 3)
    ops.require(heads > 0 and x.shape[2] % heads == 0, f"{heads} heads do not divide {x.type}")
    return swap_heads(ops.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)))


def swap_heads(x: Value) -> Value:
    return ops.transpose(x, (0, 2, 1, 3))


def merge_heads(x: Value) -> Value:
    batch, heads, positions, depth = x.shape
    return ops.reshape(swap_heads(x), (batch, positions, heads * depth))


def with_past(past: Given, new: Value) -> Value:
    return new if past is None else ops.Concat(2)(past, new)


def per_sequence(counts: Value, what: str) -> Value:
    """One count for each sequence of the batch, ready to broadcast against the queries."""
    require_integers(counts, what)
    return ops.reshape(cast(counts, INT32), (counts.size, 1, 1, 1))


class Sight(NamedTuple):
    """The keys that a query sees: those within `before` and `after` of its own position, and below the length."""

    offset: Value | Extent = 0  # The position of the first query.
    before: int | None = None
    after: int | None = None
    lengths: Given = None

    def span(self, queries: Extent, keys: Extent) -> list[Value]:
        """As `ops.Attention` takes it."""
        if self.before is None and self.after is None and self.lengths is None:
            return []
        positions = ops.Add(ops.reshape(ops.arange(queries, INT32), (1, 1, queries, 1)), self.offset)
        first, end = (ops.reshape(constant(bound, INT32), (1, 1, 1, 1)) for bound in (0, keys))
        # No window can reach further than this, and so none overflows.
        if self.before is not None:
            first = ops.Sub(positions, min(self.before, 2**30))
        if self.after is not None:
            end = ops.Add(positions, min(self.after, 2**30) + 1)
        return [first, end if self.lengths is None else ops.Min(end, self.lengths)]


def attend(
    q: Value,
    k: Value,
    v: Value,
    masks: Sequence[Given],
    sight: Sight,
    scale: float | None,
    softcap: float = 0.0,
    sinks: Given = None,
) -> Value:
    """A mask is added, or else is false where a key is hidden. A query that sees no key gives zeros."""
    for x in q, k, v:
        require_rank(x, 4)
    given = [ops.unsqueeze(mask, range(4 - mask.rank)) for mask in masks if mask]
    given = [mask if mask.dtype == BOOL else cast(mask, q.dtype) for mask in given]
    span = sight.span(q.shape[2], k.shape[2])
    op = ops.Attention(
        max(fixed(q.shape[3]), 1) ** -0.5 if scale is None else scale,
        max(softcap, 0.0),
        tuple(-np.inf if mask.dtype == BOOL else None for mask in given),
        has_spans=bool(span),
        has_sinks=sinks is not None,
        guard=ops.Guard.EMPTY,
    )
    return op(q, k, cast(v, q.dtype), *given, *span, *([sinks] if sinks else []))


@converts("Attention")
def attention(
    q: Value,
    k: Value,
    v: Value,
    mask: Given = None,
    past_key: Given = None,
    past_value: Given = None,
    lengths: Given = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
) -> list[Value]:
    """A node that also gives its scores is expanded as a function instead."""
    is_merged = q.rank == 3
    if is_merged:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    for x in q, k, v:
        require_rank(x, 4)
    ops.require((past_key is None) == (past_value is None), "it has only one of past_key and past_value")
    ops.require(min(left_window_size, right_window_size) >= -1, "the size of its window is negative")
    k, v = with_past(past_key, k), with_past(past_value, v)
    if mask is not None and mask.rank and mask.shape[-1] != k.shape[2]:
        ops.require_at_least(k.shape[2], mask.shape[-1], f"its mask {mask.type} is longer than its keys {k.type}")
        pads = [(0, 0)] * (mask.rank - 1) + [(0, k.shape[2] - mask.shape[-1])]
        mask = ops.pad(mask, pads, fill=-np.inf if mask.dtype.kind == "f" else 0)
    lengths = lengths and per_sequence(lengths, "nonpad_kv_seqlen")
    offset = past_key.shape[2] if past_key else ops.Sub(lengths, q.shape[2]) if lengths else 0
    before, after = (None if size < 0 else size for size in (left_window_size, 0 if is_causal else right_window_size))
    result = attend(q, k, v, [mask], Sight(offset, before, after, lengths), scale, softcap)
    return [merge_heads(result) if is_merged else result, k, v]


def rotate(x: Value, cos: Value, sin: Value, is_interleaved: bool) -> Value:
    """`cos` and `sin` are [batch, positions, pairs]."""

    def for_each_element(table: Value) -> Value:
        require_rank(table, 3, "table of angles")
        batch, positions, pairs = table.shape
        twice = ops.broadcast_to(
            ops.unsqueeze(table, [3 if is_interleaved else 2]),
            (batch, positions, *((pairs, 2) if is_interleaved else (2, pairs))),
        )
        return ops.reshape(twice, (batch, 1, positions, 2 * pairs))

    return ops.Rotary(is_interleaved)(x, for_each_element(cos), for_each_element(sin))


def at_positions(positions: Value, *tables: Value) -> list[Value]:
    return [ops.Gather(0)(table, positions) for table in tables]


@converts("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    positions: Given = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = split_heads(x, num_heads) if x.rank == 3 else x
    require_rank(heads, 4)
    pairs = (rotary_embedding_dim or heads.shape[3]) // 2
    ops.require(cos.shape[-1:] == (pairs,), f"its table {cos.type} does not have {pairs} angles for each position")
    if positions is not None:
        cos, sin = at_positions(positions, cos, sin)
    result = rotate(heads, cos, sin, bool(interleaved))
    return merge_heads(result) if x.rank == 3 else result
