"""Average pooling and resizing mix pixels, and a pointwise convolution mixes channels: run the cheaper order."""

import numpy as np

from nnc.ir import Graph, Node, Value
from nnc.ops import Add, AveragePool, Conv, Resize
from nnc.passes.matching import has_whole_weights, is_dense
from nnc.passes.patterns import X, is_op
from nnc.passes.rewrite import apply_rules, rewrite


def commute_resampling(graph: Graph) -> Graph:
    return apply_rules(graph, [convolve_first, pool_first])


@rewrite(is_op(Conv)(is_op(AveragePool, Resize, node="resampler", sole_user=True)))
def convolve_first(conv: Node, resampler: Node) -> Value | None:
    """conv(resample(x), w, b) == resample(conv(x, w, 0)) + b, and b may stay inside if it passes unchanged."""
    (x, *tables), (_, weights, bias) = resampler.inputs, conv.inputs
    if not is_dense(conv) or (isinstance(resampler.op, Resize) and x.rank - 1 in resampler.op.axes):
        return None
    keeps_bias = _preserves_constants(resampler)
    mixed = conv.rebuilt(x, weights, bias if keeps_bias else np.zeros(bias.shape, bias.dtype))
    result = resampler.rebuilt(mixed, *tables)
    if _flops(mixed, result) >= resampler.flops + conv.flops:
        return None
    return result if keeps_bias else Add(result, bias)


@rewrite(is_op(AveragePool)(is_op(Conv, node="conv", sole_user=True)(X)))
def pool_first(pool: Node, conv: Node, x: Value) -> Value | None:
    """pool(conv(x, w, b)) == conv(pool(x), w, b), if no padding dilutes the bias."""
    if not is_dense(conv) or has_whole_weights(conv) or not _preserves_constants(pool):
        return None
    pooled = pool.rebuilt(x)
    result = conv.rebuilt(pooled, *conv.inputs[1:])
    return result if _flops(pooled, result) < conv.flops + pool.flops else None


def _preserves_constants(resampler: Node) -> bool:
    x, *tables = resampler.inputs
    response = resampler.rebuilt(np.ones((*x.shape[:-1], 1), x.dtype), *tables).data
    return response is not None and np.allclose(response, 1, rtol=0, atol=2 * np.finfo(x.dtype).eps)


def _flops(*values: Value) -> int:
    return sum(value.producer.flops for value in values if value.producer)
