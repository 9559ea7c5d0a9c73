"""What the formats' detection tails share. Their results have a fixed size, and are filled up with zeros."""

from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.importers import counts
from nnc.importers.operands import cast, known, require_rank, with_rank
from nnc.ir import FLOAT32, INT32, Value, least, maximum


class Detections(NamedTuple):
    """Each is [images, detections, ...], best first."""

    boxes: Value
    scores: Value
    classes: Value
    found: Value  # False for the filling.


def just_below(threshold: float) -> float:
    """For float32, x >= threshold is x > just_below(threshold)."""
    below = np.nextafter(np.float32(threshold), np.float32(-np.inf))
    smallest = np.finfo(FLOAT32).smallest_normal
    return float(-smallest if -smallest < below < 0 else below)  # Generated code may read a denormal as 0.


def corners(centres: Value, sizes: Value) -> Value:
    halves = ops.Mul(sizes, 0.5)
    return ops.concat([ops.Sub(centres, halves), ops.Add(centres, halves)], -1)


def ordered_corners(boxes: Value) -> Value:
    """Any two opposite corners, as the low one and the high one."""
    first, second = ops.split(boxes, -1, [2, 2])
    return ops.concat([ops.Min(first, second), ops.Max(first, second)], -1)


def rows_at(tables: Value, indices: Value) -> Value:
    """For each of `tables` [n, rows, ...], its rows at `indices` [n, k]. The index -1 gives any row."""
    count, rows, *row = tables.shape
    places = ops.Add(indices, ops.Mul(ops.unsqueeze(ops.arange(count, INT32), [1]), rows))
    return ops.Gather(0)(ops.reshape(tables, (count * rows, *row)), places)


def masked(found: Value, x: Value) -> Value:
    return ops.Where(with_rank(found, x.rank), x, 0)


def count_found(found: Value) -> Value:
    return ops.squeeze(ops.Reduce("sum", (found.rank - 1,))(cast(found, INT32)), [-1])


def best_of_classes(
    boxes: Value, scores: Value, suppress: ops.Suppress, count: int, any_corners: bool = False
) -> Detections:
    """Suppresses within each class of `scores` [images, classes, n], and keeps the best `count` of each image.

    `boxes` is [images, 1 or classes, n, 4]. Of equal scores, the earlier class's comes first.
    """
    (images, classes, n), sets = scores.shape, boxes.shape[1]
    fits = (
        boxes.shape == (images, sets, n, 4)
        and sets in (1, classes)
        and min(least(scores.size), least(suppress.count), count) > 0
    )
    ops.require(fits, f"it cannot pick {count} of the boxes {boxes.type} by the scores {scores.type}")
    compared = ordered_corners(boxes) if any_corners else boxes
    results = suppress.apply(ops.reshape(compared, (-1, n, 4)), ops.reshape(scores, (images * sets, -1, n)))
    filling = [(0, 0), (0, maximum(count - classes * suppress.count, 0))]
    kept_scores, kept = (
        ops.pad(ops.reshape(x, (images, -1)), filling, fill=fill)
        for x, fill in zip(results, (-np.inf, -1), strict=True)
    )
    best, places = ops.TopK(1, count).apply(kept_scores)
    indices = rows_at(kept, places)
    found = ops.LessEqual(0, indices)
    labels = masked(found, ops.Div(places, suppress.count))
    picked = rows_at(ops.reshape(boxes, (images, -1, 4)), ops.Add(indices, ops.Mul(labels, n if sets > 1 else 0)))
    return Detections(masked(found, picked), masked(found, best), labels, found)


def top_k(x: Value, k: Value) -> tuple[Value, ...]:
    axis = ops.normalize_axis(-1, x.rank)
    return ops.TopK(axis, counts.checked_count(k, at_most=x.shape[axis])).apply(x)


def threshold(operand: Value, what: str) -> float:
    return float(known(operand, what).item())


def decay(sigma: Value | None) -> float:
    """Soft suppression's Gaussian, as `Suppress` takes it."""
    width = 0 if sigma is None else threshold(sigma, "sigma")
    ops.require(width >= 0, f"its sigma {width} is negative")
    return 0.5 / width if width else 0.0


def suppressed(boxes: Value, scores: Value, suppress: ops.Suppress) -> tuple[Value, Value, Value]:
    """The indices and the scores of the boxes that are kept, filled up with zeros, and their number."""
    require_rank(boxes, 2, "boxes")
    require_rank(scores, 1, "scores")
    results = suppress.apply(ops.unsqueeze(ordered_corners(boxes), [0]), ops.unsqueeze(scores, [0, 1]))
    kept_scores, kept = (ops.squeeze(x, [0, 1]) for x in results)
    found = ops.LessEqual(0, kept)
    return masked(found, kept), masked(found, kept_scores), count_found(found)
