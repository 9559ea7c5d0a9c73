"""Detection tails."""

import numpy as np

from nnc import ops
from nnc.importers import detection
from nnc.importers.counts import count
from nnc.importers.detection import best_of_classes, count_found
from nnc.importers.operands import cast, integer, require_rank
from nnc.importers.selection import first_rows
from nnc.importers.source import Converter
from nnc.importers.tf_common.lengths import length
from nnc.ir import FLOAT32, Extent, Value, constant, fixed


def _top_k(x: Value, k: Value, *, sorted: bool, index_type: str = "int32") -> tuple[Value, Value]:
    """Without `sorted` any order will do."""
    values, indices = detection.top_k(x, k)
    return values, cast(indices, np.dtype(index_type))


def _suppress(most: Extent, overlap: Value, least: Value, sigma: Value | None = None) -> ops.Suppress:
    """Soft suppression ignores the overlap threshold."""
    decay = detection.decay(sigma)
    limit = np.inf if decay else detection.threshold(overlap, "overlap threshold")
    return ops.Suppress(most, detection.threshold(least, "score threshold"), limit, decay)


def _soft_suppression(
    boxes: Value, scores: Value, size: Value, *limits: Value, pad_to_max_output_size: bool = False
) -> tuple[Value, Value, Value]:
    if pad_to_max_output_size:
        return detection.suppressed(boxes, scores, _suppress(length(size, "output size"), *limits))
    most = count(ops.Min(size, scores.size), at_most=scores.size)
    indices, kept_scores, found = detection.suppressed(boxes, scores, _suppress(most, *limits))
    return first_rows(indices, found), first_rows(kept_scores, found), found


def _suppression(*operands: Value, pad_to_max_output_size: bool = False) -> tuple[Value, Value]:
    return _soft_suppression(*operands, pad_to_max_output_size=pad_to_max_output_size)[::2]


def _suppression_at_any_score(boxes: Value, scores: Value, size: Value, overlap: Value) -> tuple[Value, Value]:
    return _suppression(boxes, scores, size, overlap, constant(np.finfo(FLOAT32).min))


def _combined_suppression(
    boxes: Value,
    scores: Value,
    per_class: Value,
    total: Value,
    overlap: Value,
    least: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Value]:
    require_rank(boxes, 4, "boxes")
    require_rank(scores, 3, "scores")
    each, rows = integer(per_class, "output size"), integer(total, "total size")
    suppress = _suppress(each, overlap, least)
    rows = min(rows, each * fixed(scores.shape[2])) if pad_per_class else rows
    boxes, scores = ops.transpose(boxes, (0, 2, 1, 3)), ops.transpose(scores, (0, 2, 1))
    best = best_of_classes(boxes, scores, suppress, rows, any_corners=True)
    picked = ops.clip(best.boxes, 0, 1) if clip_boxes else best.boxes
    return [picked, best.scores, cast(best.classes, FLOAT32), count_found(best.found)]


CONVERTERS: dict[str, Converter] = {
    "CombinedNonMaxSuppression": _combined_suppression,
    "NonMaxSuppression": lambda boxes, scores, size, *, iou_threshold: _suppression_at_any_score(
        boxes, scores, size, constant(iou_threshold, FLOAT32)
    ),
    "NonMaxSuppressionV2": _suppression_at_any_score,
    "NonMaxSuppressionV3": _suppression,
    "NonMaxSuppressionV4": _suppression,
    "NonMaxSuppressionV5": _soft_suppression,
    "TopKV2": _top_k,
}
