"""Operators whose result's length the data decides."""

import numpy as np

from nnc import ops
from nnc.importers.detection import corners, ordered_corners
from nnc.importers.onnx.operators.common import converts, scalar
from nnc.importers.operands import cast, require_rank
from nnc.importers.selection import coordinates, distinct, true_places
from nnc.ir import FLOAT32, INT32, INT64, Value, constant, maximum, minimum


@converts("NonZero")
def nonzero(x: Value) -> Value:
    return cast(coordinates(true_places(x), x.shape, axis=0), INT64)


@converts("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    require_rank(condition, 1, "condition")
    x, axis = (ops.reshape(x, [x.size]), 0) if axis is None else (x, ops.normalize_axis(axis, x.rank))
    return ops.Gather(axis)(x, true_places(condition))


@converts("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = (ops.reshape(x, [x.size]), 0) if axis is None else (x, ops.normalize_axis(axis, x.rank))
    found = distinct(x, axis, is_sorted=bool(sorted))
    return [ops.Gather(axis)(x, found.firsts), *(cast(each, INT64) for each in found)]


@converts("NonMaxSuppression")
def suppress(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    overlap: Value | None = None,
    threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A row of image, class and box for each box that is kept."""
    require_rank(boxes, 3, "boxes")
    require_rank(scores, 3, "scores")
    limit = scalar(limit, "limit") if limit and limit.size != 0 else constant(0, INT64)
    overlap = scalar(overlap, "overlap threshold") if overlap and overlap.size != 0 else constant(0, FLOAT32)
    ops.require(overlap.data is None or 0 <= overlap.data.item() <= 1, "its overlap threshold is not from 0 to 1")
    if threshold and threshold.size != 0:
        scores = ops.Where(ops.Less(scalar(threshold, "score threshold"), scores), scores, -np.inf)
    else:
        scores = ops.Max(scores, np.finfo(FLOAT32).min)  # Without a threshold, even -inf is a candidate.
    boxes = corners(*ops.split(boxes, -1, [2, 2])) if center_point_box else ordered_corners(boxes)

    room = scores.shape[2] if limit.data is None else minimum(maximum(limit.data.item(), 0), scores.shape[2])
    _, kept = ops.Suppress(room, -np.inf, 0).apply(boxes, scores, overlap)
    is_kept = ops.LessEqual(0, kept)
    if limit.data is None:
        is_kept = ops.And(is_kept, ops.Less(ops.arange(room), cast(limit, INT64)))
    places = true_places(is_kept)
    lines = coordinates(ops.Div(places, ops.Max(constant(room, INT32), 1)), scores.shape[:2], axis=1)
    indices = ops.Gather(0)(ops.reshape(kept, [kept.size]), places)
    return cast(ops.concat([lines, ops.unsqueeze(indices, [1])], 1), INT64)
