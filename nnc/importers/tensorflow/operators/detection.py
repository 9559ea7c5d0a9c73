"""Detection tails, where their results have a fixed size."""

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import detection
from nnc.importers.detection import best_of_classes, count_found
from nnc.importers.operands import cast, integer, require_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, Value


def _top_k(x: Value, k: Value, *, sorted: bool, index_type: str = "int32") -> tuple[Value, Value]:
    """Without `sorted` any order will do."""
    values, indices = detection.top_k(x, k)
    return values, cast(indices, np.dtype(index_type))


def _suppress(count: Value, overlap: Value, least: Value, sigma: Value | None = None) -> ops.Suppress:
    """Soft suppression ignores the overlap threshold."""
    decay = detection.decay(sigma)
    limit = np.inf if decay else detection.threshold(overlap, "overlap threshold")
    return ops.Suppress(integer(count, "output size"), detection.threshold(least, "score threshold"), limit, decay)


def _soft_suppression(
    boxes: Value, scores: Value, *limits: Value, pad_to_max_output_size: bool
) -> tuple[Value, Value, Value]:
    if not pad_to_max_output_size:
        raise Unsupported("its output shape depends on the data", "export it with pad_to_max_output_size=True")
    return detection.suppressed(boxes, scores, _suppress(*limits))


def _suppression(*operands: Value, pad_to_max_output_size: bool) -> tuple[Value, Value]:
    return _soft_suppression(*operands, pad_to_max_output_size=pad_to_max_output_size)[::2]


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
    suppress, count = _suppress(per_class, overlap, least), integer(total, "total size")
    count = min(count, suppress.count * scores.shape[2]) if pad_per_class else count
    boxes, scores = ops.transpose(boxes, (0, 2, 1, 3)), ops.transpose(scores, (0, 2, 1))
    best = best_of_classes(boxes, scores, suppress, count, any_corners=True)
    picked = ops.clip(best.boxes, 0, 1) if clip_boxes else best.boxes
    return [picked, best.scores, cast(best.classes, FLOAT32), count_found(best.found)]


CONVERTERS: dict[str, Converter] = {
    "CombinedNonMaxSuppression": _combined_suppression,
    "NonMaxSuppressionV4": _suppression,
    "NonMaxSuppressionV5": _soft_suppression,
    "TopKV2": _top_k,
}
