"""The SSD fork's anchor boxes, which depend only on shapes, and its detection tail."""

from math import sqrt

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.caffe.prototxt import Enum, Message, Repeated, enum_name, repeated
from nnc.importers.detection import Detections, best_of_classes, corners, masked, rows_at
from nnc.importers.operands import cast, with_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, INT32, Value, constant, fixed, limits

_SUPPRESSION = {"nms_threshold": 0.3, "top_k": -1, "eta": 1.0}

_SAME_RATIO = 1e-6


def _detection_output(
    locations: Value,
    scores: Value,
    priors: Value,
    *,
    num_classes: int,
    share_location: bool = True,
    background_label_id: int = 0,
    nms_param: Message | None = None,
    code_type: Enum = "CORNER",
    variance_encoded_in_target: bool = False,
    keep_top_k: int = -1,
    confidence_threshold: float = -np.inf,
    save_output_param: Message | None = None,
    clip: bool = False,
) -> Value:
    """[1, 1, images * keep_top_k, 7]. Caffe's own has only the rows that are found; this is laid out as OpenCV's is.

    `save_output_param` has Caffe write the rows to files too. `clip` is OpenCV's, and comes before suppression.
    """
    settings = _SUPPRESSION | (nms_param or {})
    if settings.keys() != _SUPPRESSION.keys() or settings["eta"] != 1:
        raise Unsupported("its nms_param may set only nms_threshold and top_k")
    images, n, sets = locations.shape[0], fixed(priors.shape[2]) // 4, 1 if share_location else num_classes
    offsets = ops.transpose(ops.reshape(locations, (images, n, sets, 4)), (0, 2, 1, 3))
    anchors, variances = ops.split(ops.reshape(ops.slice_axes(priors, {0: slice(1)}), (2, n, 4)), 0, [1, 1])
    boxes = _decoded(offsets if variance_encoded_in_target else ops.Mul(offsets, variances), anchors, code_type)
    boxes = ops.clip(boxes, 0, 1) if clip else boxes

    labels = np.array([label for label in range(num_classes) if label != background_label_id], INT32)
    scores = ops.Gather(1)(ops.transpose(ops.reshape(scores, (images, n, num_classes)), (0, 2, 1)), labels)
    boxes = boxes if share_location else ops.Gather(1)(boxes, labels)
    if 0 <= settings["top_k"] < n:
        n = int(settings["top_k"])
        scores, best = ops.TopK(2, n).apply(scores)
        picked = rows_at(ops.reshape(boxes, (-1, *boxes.shape[2:])), ops.reshape(best, (images * boxes.shape[1], -1)))
        boxes = ops.reshape(picked, (*scores.shape, 4))
    count = keep_top_k if keep_top_k >= 0 else len(labels) * n
    suppress = ops.Suppress(min(count, n), confidence_threshold, settings["nms_threshold"])
    return _rows(best_of_classes(boxes, scores, suppress, count), constant(labels, FLOAT32))


def _decoded(offsets: Value, anchors: Value, code_type: Enum) -> Value:
    code = enum_name("code_type", code_type, ["", "CORNER", "CENTER_SIZE", "CORNER_SIZE"])
    low, high = ops.split(anchors, -1, [2, 2])
    sizes = ops.Sub(high, low)
    if code != "CENTER_SIZE":
        return ops.Add(anchors, offsets if code == "CORNER" else ops.Mul(offsets, ops.concat([sizes, sizes], -1)))
    shifts, stretches = ops.split(offsets, -1, [2, 2])
    centres = ops.Add(ops.Mul(shifts, sizes), ops.Mul(ops.Add(low, high), 0.5))
    return corners(centres, ops.Mul(ops.Exp(stretches), sizes))


def _rows(best: Detections, labels: Value) -> Value:
    """Image, label, score and box, by image and then best first, with all the filling at the end."""
    images, count = best.found.shape
    image = ops.broadcast_to(with_rank(ops.arange(images, FLOAT32), 2), (images, count))
    columns = [image, ops.Gather(0)(labels, best.classes), best.scores]
    rows = masked(best.found, ops.concat([*(ops.unsqueeze(column, [2]) for column in columns), best.boxes], 2))
    _, order = ops.TopK(0, images * count).apply(ops.reshape(cast(best.found, INT32), [-1]))
    return ops.unsqueeze(ops.Gather(0)(ops.reshape(rows, (-1, 7)), order), [0, 1])


def _prior_box(
    features: Value,
    image: Value,
    *,
    min_size: Repeated[float],
    max_size: Repeated[float] = None,
    aspect_ratio: Repeated[float] = None,
    flip: bool = True,
    clip: bool = False,
    variance: Repeated[float] = None,
    img_size: int = 0,
    img_h: int = 0,
    img_w: int = 0,
    step: float = 0.0,
    step_h: float = 0.0,
    step_w: float = 0.0,
    offset: float = 0.5,
) -> Value:
    """[1, 2, 4 * boxes]: each box's left, top, right and bottom as fractions of the image, and then their variances."""
    (rows, columns), variances = map(fixed, features.shape[2:]), repeated(variance) or [0.1]
    ops.require(len(variances) in (1, 4), "it must have 1 or 4 variances")
    height, width = img_h or img_size or fixed(image.shape[2]), img_w or img_size or fixed(image.shape[3])
    halves = np.array(_sizes(repeated(min_size), repeated(max_size), repeated(aspect_ratio), flip)) / 2
    limits.require_table(rows, columns, max(len(halves), 1), 4)
    xs = (limits.arange(columns) + offset) * (step_w or step or width / columns)
    ys = (limits.arange(rows) + offset) * (step_h or step or height / rows)
    centres = np.stack(np.meshgrid(xs, ys), axis=-1)[:, :, None]
    boxes = np.concatenate([centres - halves, centres + halves], axis=-1) / [width, height, width, height]
    both = np.stack([boxes.clip(0, 1) if clip else boxes, np.broadcast_to(variances, boxes.shape)])
    return constant(both.reshape(1, 2, -1), FLOAT32)


def _sizes(smallest: list[float], largest: list[float], given: list[float], flip: bool) -> list[tuple[float, float]]:
    """The width and height of each box around one centre."""
    ops.require(len(largest) in (0, len(smallest)), "it must have a max_size for each min_size, or none")
    ratios: list[float] = []
    for ratio in given:
        if all(abs(ratio - other) >= _SAME_RATIO for other in (1, *ratios)):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for k, size in enumerate(smallest):
        sides = [size, sqrt(size * largest[k])] if largest else [size]
        sizes += [(side, side) for side in sides] + [(size * sqrt(ratio), size / sqrt(ratio)) for ratio in ratios]
    return sizes


CONVERTERS: dict[str, Converter] = {"DetectionOutput": _detection_output, "PriorBox": _prior_box}
