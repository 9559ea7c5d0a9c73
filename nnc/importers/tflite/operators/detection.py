"""Detection tails."""

from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers import detection
from nnc.importers.detection import Detections, best_of_classes, corners, count_found, just_below, masked, rows_at
from nnc.importers.operands import cast, require_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common.lengths import length
from nnc.importers.tflite.schema import flexbuffer_attributes
from nnc.importers.tflite.tensors import element_type
from nnc.ir import FLOAT32, Value, fixed

_NUMBERS = ("max_detections", "max_classes_per_detection", "num_classes", "nms_score_threshold", "nms_iou_threshold")
_SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False}


def _top_k(x: Value, k: Value, *, index_type: int) -> tuple[Value, Value]:
    values, indices = detection.top_k(x, k)
    return values, cast(indices, element_type(index_type))


def _soft_suppression(
    boxes: Value, scores: Value, count: Value, overlap: Value, least: Value, sigma: Value | None = None
) -> tuple[Value, Value, Value]:
    """Unlike TensorFlow, LiteRT drops a box whose overlap equals the threshold, and does so whatever the sigma."""
    limit = just_below(detection.threshold(overlap, "overlap threshold"))
    suppress = ops.Suppress(
        length(count, "output size"), detection.threshold(least, "score threshold"), limit, detection.decay(sigma)
    )
    return detection.suppressed(boxes, scores, suppress)


def _suppression(boxes: Value, scores: Value, count: Value, overlap: Value, least: Value) -> tuple[Value, Value]:
    return _soft_suppression(boxes, scores, count, overlap, least)[::2]


def post_process(encodings: Value, scores: Value, anchors: Value, *, custom_options: bytes) -> list[Value]:
    """An SSD's boxes, classes, scores and number of detections."""
    options = _options(custom_options)
    require_rank(encodings, 3, "boxes")
    require_rank(scores, 3, "scores")
    classes, count = int(options["num_classes"]), int(options["max_detections"])
    fits = encodings.shape[:2] == scores.shape[:2] and anchors.shape == (scores.shape[1], 4)
    ops.require(fits, f"its boxes {encodings.type}, scores {scores.type} and anchors {anchors.type} do not agree")
    ops.require(classes > 0 and scores.shape[2] - classes in (0, 1), f"{scores.type} does not score {classes} classes")
    labels_per_box, overlap = int(options["max_classes_per_detection"]), options["nms_iou_threshold"]
    ops.require(min(count, labels_per_box) > 0 and 0 < overlap <= 1, "its limits or its overlap are out of range")

    # Key points may follow a box's four numbers, and a background class may come before the others.
    steps = ops.Div(ops.slice_axes(encodings, {2: slice(4)}), np.array([options[name] for name in _SCALES], FLOAT32))
    (shifts, stretches), (centres, sizes) = ops.split(steps, 2, [2, 2]), ops.split(anchors, 1, [2, 2])
    boxes = corners(ops.Add(ops.Mul(shifts, sizes), centres), ops.Mul(ops.Exp(stretches), sizes))
    scores = ops.slice_axes(scores, {2: slice(-classes, None)})

    least = just_below(options["nms_score_threshold"])
    if options["use_regular_nms"]:
        suppress = ops.Suppress(min(int(options["detections_per_class"]), count), least, overlap)
        best = best_of_classes(ops.unsqueeze(boxes, [1]), ops.transpose(scores, (0, 2, 1)), suppress, count)
    else:
        best = _across_classes(boxes, scores, ops.Suppress(count, least, overlap), labels_per_box)
    filling = (0, count * labels_per_box - best.scores.shape[1])
    columns = best.boxes, cast(best.classes, FLOAT32), best.scores
    padded = [ops.pad(x, [(0, 0), filling, (0, 0)][: x.rank]) for x in columns]
    return [*padded, cast(count_found(best.found), FLOAT32)]


def _across_classes(boxes: Value, scores: Value, suppress: ops.Suppress, labels_per_box: int) -> Detections:
    """Boxes compete with their best score. Each that is kept has a row for each of its best classes."""
    images, _, classes = scores.shape
    _, kept = suppress.apply(boxes, ops.reshape(ops.Reduce("max", (2,))(scores), (images, 1, -1)))
    kept, named = ops.squeeze(kept, [1]), min(labels_per_box, fixed(classes))
    found = ops.LessEqual(0, kept)
    best, labels = ops.TopK(2, named).apply(rows_at(scores, kept))

    def rows(x: Value) -> Value:
        padded = ops.pad(masked(found, x), [(0, 0), (0, 0), (0, labels_per_box - named), (0, 0)][: x.rank])
        return ops.reshape(padded, (images, -1, *x.shape[3:]))

    repeated = ops.tile(ops.unsqueeze(rows_at(boxes, kept), [2]), (1, 1, named, 1))
    return Detections(rows(repeated), rows(best), rows(labels), found)


def _options(flexbuffer: bytes) -> dict[str, Any]:
    """Converters copy every attribute of TensorFlow's node here, so there are usually others, which LiteRT skips."""
    try:
        given = _DEFAULTS | flexbuffer_attributes(flexbuffer)
    except Unsupported:
        raise InvalidModel("its options are damaged") from None
    for name in (*_NUMBERS, *_SCALES, *_DEFAULTS):
        ops.require(isinstance(given.get(name), int | float), f"its option {name!r} is missing, or is not a number")
    return given


CONVERTERS: dict[str, Converter] = {
    "NON_MAX_SUPPRESSION_V4": _suppression,
    "NON_MAX_SUPPRESSION_V5": _soft_suppression,
    "TOPK_V2": _top_k,
}
