"""Run layers on fewer pixels, by moving strides, pooling and resizing past them."""

from dataclasses import replace

import numpy as np

from nnc.ir import Array, Graph, Node, Value, fixed, is_sized
from nnc.ops import Add, AveragePool, Conv, IntegerConv, Pointwise, Pool, Resize, Slice, Span, Window, slice_axes
from nnc.ops.resampling import picks
from nnc.passes.fold_padding import always_meets
from nnc.passes.matching import X, has_whole_weights, is_dense, is_op
from nnc.passes.rewrite import apply_rules, replace_node, rewrite
from nnc.passes.size_tables import at_every_size

_Steps = tuple[int, ...]


def hoist_strides(graph: Graph) -> Graph:
    """subsample(f(x)) == f(subsample(x)) for an elementwise f or a 1x1 window. A window subsamples by its stride."""
    graph = graph.copy()
    steps = _wanted_steps(graph)
    thinned: dict[Value, Value] = {}
    slices: dict[tuple[Value, _Steps], Value] = {}

    def subsampled(value: Value, by: _Steps) -> Value:
        if value not in thinned and (value, by) not in slices:
            aligned = enumerate(by[len(by) - value.rank :])
            slices[value, by] = slice_axes(value, {axis: slice(None, None, step) for axis, step in aligned})
        return thinned.get(value) or slices[value, by]

    for node in graph.nodes:
        if not node.inputs:
            continue
        op, (x, *rest), by = node.op, node.inputs, steps.get(node)
        if isinstance(op, Conv | IntegerConv | Pool) and (by or x in thinned):
            strides = (1,) * op.window.rank if x in thinned else _times(op.window, by)
            result = node.rebuilt(thinned.get(x, x), *rest, op=replace(op, window=replace(op.window, strides=strides)))
        elif isinstance(op, Slice) and x in thinned:
            result = thinned[x]
        elif by and any(value in thinned for value in node.inputs):  # Otherwise, no window would be spared any work.
            result = node.rebuilt(*(subsampled(value, by) for value in node.inputs))
        else:
            continue
        if by:
            thinned[node.output] = result
        else:
            replace_node(graph, node, result)
    return graph


def _wanted_steps(graph: Graph) -> dict[Node, _Steps]:
    """The nodes whose users all read only every n-th pixel, with that n for each axis."""
    steps: dict[Node, _Steps] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, Conv | IntegerConv | Pool | Pointwise):
            wanted, *others = {_steps_read(user, node.output, steps.get(user)) for user in node.output.users}
            if wanted and not others and wanted[0] == wanted[-1] == 1 < max(wanted):
                steps[node] = wanted
    return steps


def _steps_read(user: Node, value: Value, own_steps: _Steps | None) -> _Steps | None:
    op = user.op
    if isinstance(op, Pointwise) and value.shape == user.output.shape:
        return own_steps
    if isinstance(op, Conv | IntegerConv | Pool) and value not in user.inputs[1:]:
        return (1, *_times(op.window, own_steps), 1) if op.window.reads_one_pixel else None
    if isinstance(op, Slice) and all(
        r == Span.of(slice(0, None, abs(r.step)), n) for r, n in zip(op.spans, value.shape, strict=True)
    ):
        return tuple(abs(r.step) for r in op.spans)
    return None


def _times(window: Window, steps: _Steps | None) -> _Steps:
    return tuple(a * b for a, b in zip(window.strides, steps[1:-1], strict=True)) if steps else window.strides


def commute_resampling(graph: Graph) -> Graph:
    """Average pooling and resizing mix pixels, and a pointwise convolution mixes channels: run the cheaper order."""
    return apply_rules(graph, [convolve_first, pool_first])


@rewrite(is_op(Conv)(is_op(AveragePool, Resize, node="resampler", sole_user=True)))
def convolve_first(conv: Node, resampler: Node) -> Value | None:
    """conv(resample(x), w, b) == resample(conv(x, w, 0)) + b, and b may stay inside if it passes unchanged."""
    (x, *tables), (_, weights, bias) = resampler.inputs, conv.inputs
    if not is_dense(conv) or (isinstance(resampler.op, Resize) and x.rank - 1 in resampler.op.axes):
        return None
    keeps_bias = _preserves_constants(resampler)
    mixed = conv.rebuilt(x, weights, bias if keeps_bias else np.zeros(fixed(bias.size), bias.dtype))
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
    op, tolerance = resampler.op, 2 * np.finfo(x.dtype).eps
    if not is_sized(x.shape, resampler.output.shape, op):
        response = resampler.rebuilt(np.ones((*x.type.largest_shape[:-1], 1), x.dtype), *tables).data
        return response is not None and np.allclose(response, 1, rtol=0, atol=tolerance)
    if isinstance(op, AveragePool):
        return always_meets(op.window, x) and all(pads == (0, 0) for pads in op.counted_pads)

    def sums_to_one(weights: Array) -> bool:
        return np.allclose(weights.sum(axis=1), 1, rtol=0, atol=tolerance)

    return all(picks(weights) or at_every_size(weights, sums_to_one) for weights in tables[1::2])


def _flops(*values: Value) -> int:
    return sum(value.producer.flops for value in values if value.producer)
