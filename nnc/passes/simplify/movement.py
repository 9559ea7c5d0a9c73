"""Shorter ways to move the same elements."""

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import INT32, INT64, Array, Dim, Extent, Node, Value, symbolic
from nnc.ops.window import add_pads
from nnc.passes.matching import Number, X, either_order, is_op, producer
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


@rewrite(is_op(ops.Reshape, ops.Transpose, ops.Slice)(is_op(ops.Broadcast)(X)))
def broadcast_constant_last(node: Node, op: ops.Reshape | ops.Transpose | ops.Slice, x: Value) -> Value | None:
    """move(broadcast(c)) == broadcast(move(c)). One to sized extents is not folded, but a loop can absorb it."""
    if x.data is None:
        return None
    source, shape = node.inputs[0].shape, node.output.shape
    x = ops.reshape(x, (1,) * (len(source) - x.rank) + x.shape)
    if x.size == 1:
        x = ops.reshape(x, ())
    elif isinstance(op, ops.Transpose):
        x = op(x)
    elif isinstance(op, ops.Slice):
        x = ops.slice_axes(x, {axis: kept for axis, kept in enumerate(op.spans) if x.shape[axis] != 1})
    elif [n for n in source if n != 1] == [n for n in shape if n != 1]:
        extents = (own for own, n in zip(x.shape, source, strict=True) if n != 1)
        x = ops.reshape(x, [1 if n == 1 else next(extents) for n in shape])
    else:
        return None
    return ops.broadcast_to(x, shape)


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
    places = indices.data.astype(np.int64).reshape(-1)
    if isinstance(extent, Dim) and places.min(initial=0) < 0 <= places.max(initial=-1):
        return None
    runs = list(islice(_runs(places if isinstance(extent, Dim) else places % extent), _MOST_RUNS + 1))
    runs = [run.shifted(extent) if run.start < 0 else run for run in runs]
    picks_elements = prod(x.shape[axis + 1 :]) == 1  # Otherwise a gather copies whole rows, as fast as a slice does.
    if len(runs) > (min(len(places) // _SHORTEST_MEAN_RUN, _MOST_RUNS) * picks_elements or 1):
        return None
    return ops.reshape(ops.concat([ops.slice_axes(x, {axis: run}) for run in runs], axis), node.output.shape)


@rewrite(ops.Gather)
def slice_by_sizes(node: Node, op: ops.Gather) -> Value | None:
    """The same for indices that follow from the sizes, such as positions, or the last of them."""
    x, indices = node.inputs
    span = None if indices.data is not None else _as_span(indices)
    if span is None or not span.is_within(x.shape[op.axis]):
        return None
    return ops.reshape(ops.slice_axes(x, {op.axis: span}), node.output.shape)


def _as_span(indices: Value) -> ops.Span | None:
    if indices.dtype not in (INT32, INT64):
        return None
    if indices.size == 1 and (numbers := symbolic(indices)) is not None:
        return ops.Span(numbers.item(), 1)
    if (node := indices.producer) is None:
        return None
    if isinstance(node.op, ops.Iota):
        return ops.Span(0, node.op.length)
    if isinstance(node.op, ops.Reshape | ops.Cast):
        return _as_span(node.inputs[0])
    for x, other in either_order(node) if node.op == ops.Add else ():
        if other.size == 1 and (numbers := symbolic(other)) is not None and (span := _as_span(x)):
            return span.shifted(numbers.item())
    return None


def _runs(indices: Array) -> Iterator[ops.Span]:
    while len(indices):
        steps = np.diff(indices)
        step = int(steps[0]) if len(steps) else 0
        length = 1 + int(np.argmax(np.append(steps != step, True))) if step else 1
        yield ops.Span(int(indices[0]), length, step)
        indices = indices[length:]
