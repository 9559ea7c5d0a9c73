"""The operators of the domain com.microsoft that ONNX Runtime's transformer tools and model builder write."""

from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators import attention, linear, normalization
from nnc.importers.onnx.operators.attention import Given, Sight, attend, merge_heads, per_sequence, split_heads
from nnc.importers.onnx.operators.common import Ints, scalar
from nnc.importers.onnx.operators.windowed_cache import WindowedCache
from nnc.importers.operands import cast, require_integers, require_rank
from nnc.importers.source import Converter
from nnc.ir import INT32, Extent, Value, constant, fixed, is_positive, maximum, symbolic

_WITHOUT_SHARING = "export the model without a buffer that the past and the present share"


def _present(x: Given, what: str) -> Value:
    ops.require(x is not None, f"its {what} is missing")
    assert x is not None
    return x


def _refuse_scores(layer: NodeLayer) -> None:
    if any(layer.outputs[3:]):
        raise Unsupported("it gives its scores, which nnc never stores", "export the model without that output")


def _padding_penalty(mask: Given, k: Value, penalty: float) -> Given:
    """What is added to the scores. A vector holds each sequence's end, and then maybe its start."""
    if mask is None:
        return None
    require_integers(mask, "mask")
    batch, keys = k.shape[0], k.shape[2]
    if mask.rank == 1:
        ops.require(mask.size in (batch, 2 * batch, 3 * batch + 2), f"its mask {mask.type} does not fit the batch")
        positions = ops.arange(keys, INT32)
        sees = ops.Less(positions, per_sequence(ops.slice_axes(mask, {0: slice(batch)}), "mask"))
        if mask.size == 2 * batch:
            starts = per_sequence(ops.slice_axes(mask, {0: slice(batch, None)}), "mask")
            sees = ops.And(sees, ops.LessEqual(starts, positions))
    elif mask.rank in (2, 3):
        sees = ops.unsqueeze(ops.Less(0, mask), range(1, 5 - mask.rank))
    else:
        raise Unsupported(f"its mask {mask.type} has a form that only ONNX Runtime's GPU kernels take")
    return ops.Where(sees, np.zeros((), k.dtype), penalty)


def _attention(x: Given, weights: Given, bias: Given = None, *further: Given, **attributes: Any) -> list[Given]:
    packed = linear.matmul(_present(x, "input"), _present(weights, "weight matrix"))
    return packed_attention(ops.Add(packed, bias) if bias else packed, *further, **attributes)


def packed_attention(
    packed: Value,
    mask: Given = None,
    past: Given = None,
    attention_bias: Given = None,
    past_length: Given = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Given]:
    """On queries, keys and values side by side. Its past and its present hold the keys and then the values."""
    if past_present_share_buffer or past_length:
        raise Unsupported("its past is a buffer of fixed size", _WITHOUT_SHARING)
    if do_rotary:
        raise Unsupported("only ONNX Runtime's GPU kernels define its rotary embedding")
    require_rank(packed, 3)
    sizes = qkv_hidden_sizes or [fixed(packed.shape[-1]) // 3] * 3
    ops.require(len(sizes) == 3, f"its qkv_hidden_sizes {list(sizes)} are not three")
    q, k, v = (split_heads(part, num_heads) for part in ops.split(packed, 2, sizes))
    present = ops.concat([ops.unsqueeze(part, [0]) for part in (k, v)], 0) if k.shape == v.shape else None
    if past is not None:
        present = ops.Concat(3)(past, _present(present, "common size of keys and values"))
        k, v = (ops.squeeze(part, [0]) for part in ops.split(present, 0, (1, 1)))
    sight = Sight(k.shape[2] - q.shape[2], after=0 if unidirectional else None)
    masks = _padding_penalty(mask, k, mask_filter_value), attention_bias
    return [merge_heads(attend(q, k, v, masks, sight, scale or None)), present]


def _multi_head_attention(
    query: Given,
    key: Given = None,
    value: Given = None,
    bias: Given = None,
    mask: Given = None,
    attention_bias: Given = None,
    past_key: Given = None,
    past_value: Given = None,
    past_length: Given = None,
    beams: Given = None,
    *,
    layer: NodeLayer,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    _refuse_scores(layer)
    if past_length or beams:
        raise Unsupported("its past is a buffer of fixed size", _WITHOUT_SHARING)
    query = _present(query, "query")
    parts = _unstacked(query, 3) if key is None else [query, *([key, value] if value else _unstacked(key, 2))]
    if bias is not None:  # Keys and values that come by head are an earlier step's, and have theirs already.
        width = parts[0].shape[-1]
        biases = ops.split(bias, 0, (width, width, bias.size - 2 * width))
        parts = [ops.Add(x, own) if x.rank == 3 else x for x, own in zip(parts, biases, strict=True)]
    q, k, v = (x if x.rank == 4 else split_heads(x, num_heads) for x in parts)
    ops.require((past_key is None) == (past_value is None), "it has only one of past_key and past_value")
    added, k, v = k.shape[2], attention.with_past(past_key, k), attention.with_past(past_value, v)
    # A single query sees all keys, even in cross-attention.
    offset = (past_key.shape[2] if past_key else 0) + (1 - is_positive(q.shape[2] - 1)) * (added - q.shape[2])
    sight = Sight(offset, after=0 if unidirectional else None)
    masks = _padding_penalty(mask, k, mask_filter_value), attention_bias
    return [merge_heads(attend(q, k, v, masks, sight, scale or None)), k, v]


def _unstacked(x: Value, count: int) -> list[Value]:
    """From [batch, positions, heads, count, depth]."""
    require_rank(x, 5, "packed input")
    return [ops.reshape(part, (*x.shape[:2], x.shape[2] * x.shape[4])) for part in ops.split(x, 3, [1] * count)]


def _group_query_attention(
    query: Given,
    key: Given = None,
    value: Given = None,
    past_key: Given = None,
    past_value: Given = None,
    last_positions: Given = None,
    total_length: Given = None,
    cos: Given = None,
    sin: Given = None,
    positions: Given = None,
    attention_bias: Given = None,
    sinks: Given = None,
    key_scale: Given = None,
    value_scale: Given = None,
    query_gain: Given = None,
    key_gain: Given = None,
    query_lengths: Given = None,
    *,
    layer: NodeLayer,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> list[Value]:
    """Each sequence has its own length. Its new keys go right after its old ones, over any padding."""
    _refuse_scores(layer)
    if key_scale or value_scale or {k_quant_type, v_quant_type} != {"NONE"}:
        raise Unsupported("its cache is quantized", "export the model with a plain cache")
    require_rank(query := _present(query, "query"), 3)
    counts = num_heads, kv_num_heads, kv_num_heads
    if key is None:
        query, key, value = ops.split(query, 2, [count * split_heads(query, sum(counts)).shape[3] for count in counts])
    q, k, v = map(split_heads, (query, key, _present(value, "value")), counts)
    batch, _, added, _ = q.shape
    if k.shape[2] != added:
        raise Unsupported("it has another number of new keys than of queries")
    if query_gain or key_gain:
        q, k = (
            normalization.rms_norm(x, _present(gain, "gain"), epsilon=epsilon or qk_norm_epsilon)
            for x, gain, epsilon in ((q, query_gain, q_norm_epsilon), (k, key_gain, k_norm_epsilon))
        )

    lengths = ops.Add(per_sequence(_present(last_positions, "seqlens_k"), "seqlens_k"), 1)
    kept = ops.Max(ops.Sub(lengths, per_sequence(query_lengths, "query_seqlens") if query_lengths else added), 0)
    if do_rotary:
        if positions is None:
            positions = ops.Add(ops.reshape(kept, (batch, 1)), ops.arange(added, INT32))
        cos, sin = attention.at_positions(positions, _present(cos, "cos_cache"), _present(sin, "sin_cache"))
        q, k = (attention.rotate(x, cos, sin, bool(rotary_interleaved)) for x in (q, k))

    ops.require((past_key is None) == (past_value is None), "it has only one of past_key and past_value")
    window = None
    if past_key and past_value:
        require_rank(past_key, 4, "past_key")
        if past_key.shape[3] != k.shape[3]:
            problem = f"its heads have {k.shape[3]} elements, but those of its cache have {past_key.shape[3]}"
            raise Unsupported(problem, f"give the cache's last axis that size, as in --size kv_cache_dim={k.shape[3]}")
        if sliding_window_cache and (window := WindowedCache.of(past_key.shape[2], local_window_size)):
            if attention_bias:
                raise Unsupported("it has both a bias and a cache that holds only a window")
            kept, lengths, evicted = window.in_cache(kept, lengths)
        extent = past_key.shape[2] + added if window else _present_extent(past_key.shape[2], added, total_length, layer)
        append = ops.Append(2, extent)
        k, v = (append(past, new, ops.reshape(kept, [batch])) for past, new in ((past_key, k), (past_value, v)))
    if attention_bias and attention_bias.rank == 4 and attention_bias.shape[3] != k.shape[2]:
        attention_bias = ops.pad(attention_bias, [(0, 0)] * 3 + [(0, k.shape[2] - attention_bias.shape[3])])
    if sinks or smooth_softmax:
        sinks = ops.reshape(sinks or constant(0, q.dtype), (1, -1, 1, 1))
    sight = Sight(kept, local_window_size - 1 if local_window_size > 0 else None, 0 if causal else None, lengths)
    result = merge_heads(attend(q, k, v, [attention_bias], sight, scale or None, softcap, sinks))
    return [result, *(window.without_first(x, evicted) if window else x for x in (k, v))]


def _present_extent(past: Extent, added: Extent, total_length: Given, layer: NodeLayer) -> Extent:
    """The longer of the past and the total. Where only a run knows that, the file's word, or a growing cache."""
    if (total := symbolic(scalar(_present(total_length, "total_sequence_length"), "total length"))) is not None:
        return maximum(past, total.item())
    stated = layer.scope.declaration(layer.outputs[1]).shape if any(layer.outputs[1:2]) else None
    return stated[2] if stated and len(stated) == 4 and isinstance(stated[2], int) else past + added


def _rotary_embedding(
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """A single position is that of the first token."""
    ops.require(None not in (x, positions, cos, sin) and x.rank in (3, 4), "an operand is missing or has another rank")
    if scale != 1:
        raise Unsupported("ONNX Runtime does not define what its scale does")
    require_rank(cos, 2, "cos_cache")
    if x.rank == 3 and not num_heads:
        num_heads = fixed(x.shape[2]) // max(2 * fixed(cos.shape[1]), 1)
    if rotary_embedding_dim:
        cos, sin = (ops.slice_axes(table, {1: slice(rotary_embedding_dim // 2)}) for table in (cos, sin))
    if positions.rank < 2:
        positions = ops.Add(ops.reshape(positions, (1, 1)), ops.arange(x.shape[-2], positions.dtype))
    return attention.rotary_embedding(
        x, cos, sin, positions, interleaved=interleaved, num_heads=num_heads, rotary_embedding_dim=rotary_embedding_dim
    )


def embed_layer_norm(
    words: Value,
    segments: Given,
    word_table: Value,
    position_table: Value,
    segment_table: Given,
    gain: Value,
    shift: Value,
    mask: Given = None,
    positions: Given = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    """Also gives each sequence's length, and the sum before it is normalized."""
    ops.require(None not in (words, word_table, position_table, gain, shift), "an operand is missing")
    require_rank(words, 2)
    pick = ops.Gather(0)
    total = ops.Add(pick(word_table, words), pick(position_table, positions or ops.arange(words.shape[1], INT32)))
    if segments is not None:
        total = ops.Add(total, pick(_present(segment_table, "segment_embedding"), segments))
    is_word = cast(ops.Equal(mask, 1), INT32) if mask else ops.broadcast_to(constant(0, INT32), words.shape)
    lengths = ops.squeeze(ops.Reduce("sum", (1,))(is_word), [1])
    return [normalization.layer_norm(total, gain, shift, epsilon=epsilon)[0], lengths, total]


CONVERTERS: dict[str, Converter] = {
    "Attention": _attention,
    "EmbedLayerNormalization": embed_layer_norm,
    "GroupQueryAttention": _group_query_attention,
    "MultiHeadAttention": _multi_head_attention,
    "RotaryEmbedding": _rotary_embedding,
}
