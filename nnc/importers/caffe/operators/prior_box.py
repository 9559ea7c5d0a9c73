"""The SSD fork's anchor boxes. They depend only on shapes, so they are constants."""

from math import sqrt

import numpy as np

from nnc import ops
from nnc.importers.caffe.operators.common import Repeated
from nnc.importers.caffe.prototxt import repeated
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, Value, constant, limits

_SAME_RATIO = 1e-6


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
    (rows, columns), variances = features.shape[2:], repeated(variance) or [0.1]
    ops.require(len(variances) in (1, 4), "it must have 1 or 4 variances")
    height, width = img_h or img_size or image.shape[2], img_w or img_size or image.shape[3]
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


CONVERTERS: dict[str, Converter] = {"PriorBox": _prior_box}
