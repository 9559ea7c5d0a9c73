"""Operators that pick a few of many, into results of a fixed size."""

from dataclasses import dataclass

import numpy as np

from nnc.ir import BOOL, FLOAT32, INT32, Array, Extent, Op, TensorType
from nnc.ops.checks import common_dtype, replaced, require, require_at_least, require_axes


@dataclass(frozen=True)
class TopK(Op):
    """The k largest, or smallest, elements along `axis`, the most extreme first, and their indices.

    Of equal elements the earlier comes first. A NaN is larger than any number.
    """

    axis: int
    k: Extent
    largest: bool = True

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        require_axes([self.axis], x)
        require(x.dtype.kind != "b", f"{x} has no order")
        for margin in self.k, x.shape[self.axis] - self.k:
            require_at_least(margin, 0, f"cannot take {self.k} element(s) from axis {self.axis} of {x}")
        shape = replaced(x.shape, self.axis, self.k)
        return x.with_shape(shape), TensorType(shape, INT32)

    def evaluate(self, x: Array) -> tuple[Array, ...]:
        if self.largest:  # Not by negating, which unsigned and most negative integers do not survive.
            backwards = np.argsort(np.flip(x, self.axis), self.axis, kind="stable")
            order = x.shape[self.axis] - 1 - np.flip(backwards, self.axis)
        else:
            order = np.argsort(x, self.axis, kind="stable")
        indices = np.take(order, np.arange(int(self.k)), self.axis)
        return np.take_along_axis(x, indices, self.axis), indices.astype(INT32)


@dataclass(frozen=True)
class Suppress(Op):
    """Greedy non-maximum suppression, of boxes [images, n, 4] for each line of scores [images, classes, n].

    Up to `count` times it keeps the best box that scores above `score_threshold`, the earliest among equals, and drops
    those whose intersection over union with it is above `overlap_threshold`. The others' scores are multiplied by
    exp(-decay * overlap ** 2). The results are the kept scores and indices, filled up with -inf and -1.

    A box is its low corner and then its high one. A third operand stands in for `overlap_threshold`.
    """

    count: Extent
    score_threshold: float
    overlap_threshold: float
    decay: float = 0.0

    def infer(self, boxes: TensorType, scores: TensorType, *overlap: TensorType) -> tuple[TensorType, ...]:
        require(all(x.rank == 0 for x in overlap), "the overlap threshold is not a scalar")
        require(common_dtype(boxes, scores, *overlap) == FLOAT32, f"the boxes {boxes} are not float32")
        fits = scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4)
        require(fits, f"the boxes {boxes} do not fit the scores {scores}")
        shape = replaced(scores.shape, 2, self.count)
        return TensorType(shape, FLOAT32), TensorType(shape, INT32)

    def evaluate(self, boxes: Array, scores: Array, *overlap: Array) -> tuple[Array, ...]:
        overlap_threshold = overlap[0] if overlap else self.overlap_threshold
        shape = replaced(scores.shape, 2, self.count)
        kept_scores, kept = np.full(shape, -np.inf, FLOAT32), np.full(shape, -1, INT32)
        for image, line in np.ndindex(scores.shape[:2]):
            current = scores[image, line].copy()
            left = np.arange(len(current))
            for place in range(self.count):
                if not len(left := left[current[left] > self.score_threshold]):
                    break
                best = left[current[left].argmax()]
                kept_scores[image, line, place], kept[image, line, place] = current[best], best
                overlaps = _overlaps(boxes[image, best], boxes[image, left])
                current[left] *= np.exp(-self.decay * overlaps * overlaps)
                left = left[(left != best) & (overlaps <= overlap_threshold)]
        return kept_scores, kept


@dataclass(frozen=True)
class Compact(Op):
    """Of a vector of bool: the true places, filled up with zeros; how many there are up to each place; and in all."""

    def infer(self, mask: TensorType) -> tuple[TensorType, ...]:
        require(mask.rank == 1 and mask.dtype == BOOL, f"the mask {mask} is not a vector of bool")
        return TensorType(mask.shape, INT32), TensorType(mask.shape, INT32), TensorType((), INT32)

    def evaluate(self, mask: Array) -> tuple[Array, ...]:
        places = np.flatnonzero(mask).astype(INT32)
        return np.pad(places, (0, len(mask) - len(places))), mask.cumsum(dtype=INT32), np.array(len(places), INT32)


def _overlaps(box: Array, others: Array) -> Array:
    """Intersection over union. It is 0 where that is not a number."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.prod(1)
    ratios = shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared)
    return np.where((sides > 0).all(1) & (ratios > 0), ratios, 0)
