"""Shorter ways to move the same elements."""

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import Array, Extent, Node, Value
from nnc.ops.window import add_pads
from nnc.passes.matching import Number, X, is_op, producer
from nnc.passes.rewrite import rewrite

_MOST_RUNS = 3
_SHORTEST_MEAN_RUN = 16


@rewrite(ops.Reshape, ops.Broadcast, ops.Pad, ops.Concat, ops.Slice)
def drop_idle_move(node: Node) -> Value | None:
    """A move that keeps the shape, and reverses nothing, keeps everything."""
    reverses = isinstance(node.op, ops.Slice) and any(kept.step < 0 for kept in node.op.spans)
    return node.inputs[0] if node.inputs[0].shape == node.output.shape and not reverses else None


@rewrite(ops.Reshape, ops.Broadcast)
def merge_reshapes(node: Node) -> Value | None:
    """reshape(reshape(x)) == reshape(x). A broadcast that repeats nothing is a reshape."""
    (x,) = node.inputs
    if x.size != node.output.size:
        return None
    if inner := producer(x, ops.Reshape):
        return ops.reshape(inner.inputs[0], node.output.shape)
    return ops.reshape(x, node.output.shape) if isinstance(node.op, ops.Broadcast) else None


@rewrite(ops.Transpose)
def merge_transposes(node: Node, op: ops.Transpose) -> Value | None:
    """transpose(transpose(x, p), q) == transpose(x, p[q]), and the identity permutation does nothing."""
    (x,), permutation = node.inputs, op.permutation
    if x.producer and isinstance(inner := x.producer.op, ops.Transpose):
        return ops.transpose(x.producer.inputs[0], (inner.permutation[axis] for axis in permutation))
    return x if permutation == tuple(range(x.rank)) else None


@rewrite(is_op(ops.Slice)(is_op(ops.Slice, op="inner")(X)))
def merge_slices(node: Node, op: ops.Slice, inner: ops.Slice, x: Value) -> Value:
    """x[a][b] == x[a[b]]"""
    return ops.slice_axes(x, dict(enumerate(a[b] for a, b in zip(inner.spans, op.spans, strict=True))))


@rewrite(is_op(ops.Slice)(is_op(ops.Pad, op="padding")(X)))
def slice_inside_padding(node: Node, op: ops.Slice, padding: ops.Pad, x: Value) -> Value | None:
    """A slice of a padded tensor that takes none of the padding is a slice of that tensor."""
    return _slice_within(x, [before for before, _ in padding.pads], op)


@rewrite(is_op(ops.Slice)(is_op(ops.Concat, node="whole", op="join")))
def slice_one_part(node: Node, op: ops.Slice, whole: Node, join: ops.Concat) -> Value | None:
    """A slice of a concatenation that stays within one part is a slice of that part."""
    corner: list[Extent] = [0] * whole.output.rank
    for part in whole.inputs:
        if sliced := _slice_within(part, corner, op):
            return sliced
        corner[join.axis] += part.shape[join.axis]
    return None


def _slice_within(part: Value, corner: list[Extent], op: ops.Slice) -> Value | None:
    spans = [span.shifted(-offset) for span, offset in zip(op.spans, corner, strict=True)]
    inside = all(span.is_within(n) for span, n in zip(spans, part.shape, strict=True))
    return ops.slice_axes(part, dict(enumerate(spans))) if inside else None


@rewrite(is_op(ops.Pad)(is_op(ops.Pad, node="first", op="inner", sole_user=True)(X, Number("fill")), Number("fill")))
def merge_pads(node: Node, op: ops.Pad, first: Node, inner: ops.Pad) -> Value:
    """pad(pad(x, a), b) == pad(x, a + b), for one fill."""
    return ops.Pad(add_pads(inner.pads, op.pads))(*first.inputs)


@rewrite(ops.Concat)
def merge_concats(node: Node) -> Value | None:
    """concat(concat(a, b), c) == concat(a, b, c), for a whole tree at once."""
    users = node.output.users
    if len(users) == 1 and users[0].op == node.op:
        return None
    parts, pending = [], list(reversed(node.inputs))
    while pending:
        part = pending.pop()
        if len(part.users) == 1 and (inner := producer(part, node.op)):
            pending.extend(reversed(inner.inputs))
        else:
            parts.append(part)
    return node.rebuilt(*parts) if parts != list(node.inputs) else None


@rewrite(is_op(ops.Concat)(is_op(ops.Slice)(X)))
def undo_split(node: Node, op: ops.Concat, x: Value) -> Value | None:
    """concat(x[:n], x[n:]) == x"""
    if x.shape != node.output.shape:
        return None
    spans = [ops.Span(0, extent) for extent in x.shape]
    start: Extent = 0
    for part in node.inputs:
        spans[op.axis] = ops.Span(start, part.shape[op.axis])
        start += part.shape[op.axis]
        if (piece := producer(part, ops.Slice(tuple(spans)))) is None or piece.inputs[0] is not x:
            return None
    return x


@rewrite(ops.Gather)
def slice_evenly_spaced(node: Node, op: ops.Gather) -> Value | None:
    """x[[a, a + s, a + 2 * s, ...]] == x[a::s]. A few long runs, as in a mirrored padding, are slices joined."""
    (x, indices), axis = node.inputs, op.axis
    extent = x.shape[axis]
    if indices.data is None or not op.is_in_range(x, indices):
        return None
    runs = list(islice(_runs(indices.data.astype(np.int64).reshape(-1) % extent), _MOST_RUNS + 1))
    picks_elements = prod(x.shape[axis + 1 :]) == 1  # Otherwise a gather copies whole rows, as fast as a slice does.
    if len(runs) > (min(indices.size // _SHORTEST_MEAN_RUN, _MOST_RUNS) * picks_elements or 1):
        return None
    return ops.reshape(ops.concat([ops.slice_axes(x, {axis: run}) for run in runs], axis), node.output.shape)


def _runs(indices: Array) -> Iterator[ops.Span]:
    while len(indices):
        steps = np.diff(indices)
        step = int(steps[0]) if len(steps) else 0
        length = 1 + int(np.argmax(np.append(steps != step, True))) if step else 1
        yield ops.Span(int(indices[0]), length, step)
        indices = indices[length:]
