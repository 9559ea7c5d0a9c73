"""The error of an output, with each of its parts on its own scale.

A *slice* is what has one index along one axis. Boxes beside scores, or metres beside millimetres, are slices of very
different sizes, and the large ones must not hide the error of the small. But one logit, probability or feature among
many can be near zero without having a scale of its own, so such slices are judged together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.ir import Array, Dim, Graph, Op, Value, most, topological_order

_MANY = 16  # So many slices of one size are judged together: the worst of them would only measure chance.
_WIDE = 64  # Among so many, sizes that trail off without a gap still form one cluster.
_GAP = 4  # The ratio at which two sizes are apart.
_STANDS_OUT = 8  # An error of so many times the cluster's median is no chance.
_NEAR_ZERO = 0.05  # Of probabilities, as a share of the largest.


@dataclass(frozen=True)
class PartError:
    """A root mean square over that of the float values. Of labels, the share that differs."""

    error: float
    part: str = ""  # An index such as "[:, 4:7]", or nothing for the whole output.


def compare_runs(graph: Graph, exact: Sequence[list[Array]], rounded: Sequence[list[Array]]) -> dict[str, PartError]:
    """`exact` holds the outputs of the float `graph` for each sample."""
    columns = zip(graph.outputs, zip(*exact, strict=True), zip(*rounded, strict=True), strict=True)
    return {output.name: _worst_part(output, references, results) for output, references, results in columns}


def _worst_part(output: Value, references: Sequence[Array], results: Sequence[Array]) -> PartError:
    """`output` belongs to the float graph, which gave `references`, one for each sample."""
    pairs = [_alike(*pair) for pair in zip(references, results, strict=True) if pair[0].size or pair[1].size]
    if not pairs:
        return PartError(0.0)
    if output.dtype.kind != "f":
        return PartError(float(np.mean([np.mean(a != b) for a, b in pairs])))
    elements, head = _Slices.of(pairs, sized_axes(output)), _head(output)
    shape = elements.mean.shape
    size, gap = np.sqrt(elements.square.mean()), np.sqrt(elements.error.mean())
    worst = PartError(float(gap / size) if size else float(gap > 0))
    for axis in (axis for axis, extent in enumerate(shape) if extent > 1 and size and np.isfinite(gap)):
        is_dense = most(output.size) >= _MANY * shape[axis]
        for indices, error in _part_errors(elements.along(axis), head, is_dense):
            if error > worst.error and len(indices) < shape[axis]:
                worst = PartError(error, f"[{':, ' * axis}{_index_text(np.sort(indices))}]")
            elif error > worst.error:
                worst = PartError(error)
    return worst


def sized_axes(value: Value) -> tuple[int, ...]:
    return tuple(axis for axis, extent in enumerate(value.shape) if isinstance(extent, Dim))


def _alike(reference: Array, result: Array) -> tuple[Array, Array]:
    """Where the data has decided on different lengths, what one of them lacks counts as zeros."""
    if reference.shape == result.shape:
        return reference, result
    shape = np.maximum(reference.shape, result.shape)
    a, b = (np.pad(x, [(0, n) for n in shape - x.shape]) for x in (reference, result))
    return a, b


class _Slices(NamedTuple):
    """Means and extremes over the observations of each element, or of each slice along an axis."""

    mean: Array
    square: Array
    error: Array  # Squared.
    low: Array
    high: Array
    observations: int

    @staticmethod
    def of(pairs: Sequence[tuple[Array, Array]], merged: tuple[int, ...]) -> "_Slices":
        """Of references and results. Each index along the `merged` axes is one more observation."""
        shape = [1 if axis in merged else extent for axis, extent in enumerate(pairs[0][0].shape)]
        mean, square, error, low, high = (np.zeros(shape) for _ in range(5))
        count = sum(reference.size for reference, _ in pairs) // mean.size
        for reference, result in pairs:
            is_same = (reference == result) | (np.isnan(reference) & np.isnan(result))
            with np.errstate(invalid="ignore"):
                gap = np.where(is_same, 0, result.astype(np.float64) - reference)
            finite = np.where(np.isfinite(reference), reference, 0).astype(np.float64)
            mean += finite.sum(merged, keepdims=True) / count
            square += (finite**2).sum(merged, keepdims=True) / count
            error += np.where(np.isnan(gap), np.inf, gap**2).sum(merged, keepdims=True) / count
            low = np.minimum(low, finite.min(merged, keepdims=True))
            high = np.maximum(high, finite.max(merged, keepdims=True))
        return _Slices(mean, square, error, low, high, count)

    def along(self, axis: int) -> "_Slices":
        rest = tuple(k for k in range(self.mean.ndim) if k != axis)
        mean, square, error = (array.mean(rest) for array in (self.mean, self.square, self.error))
        observations = self.observations * self.mean.size // len(mean)
        return _Slices(mean, square, error, self.low.min(rest), self.high.max(rest), observations)


def _head(output: Value) -> list[Op]:
    """What follows the last convolutions and products."""
    products = ops.Conv | ops.ConvTranspose | ops.MatMul
    return [node.op for node in topological_order([output], known=lambda node: isinstance(node.op, products))]


def _part_errors(slices: _Slices, head: list[Op], is_dense: bool) -> Iterator[tuple[Array, float]]:
    """A dense output has a prediction for each of many anchors, pixels or steps."""
    rest = np.arange(len(slices.mean))
    softmaxes = [op for op in head if isinstance(op, ops.Softmax)]
    if any(op.log for op in softmaxes):  # A certainty's logarithm is near zero, and only its absolute error matters.
        slices = slices._replace(square=np.where(slices.high == 0, np.maximum(slices.square, 1), slices.square))
    if any(not op.log for op in softmaxes) or ops.Sigmoid in head or ops.Exp in head:
        is_probability = (slices.low == 0) & (slices.high <= 1)
        if slices.square[is_probability].any():
            yield from _probabilities(slices, rest[is_probability], as_one=ops.Sigmoid not in head and not is_dense)
            rest = rest[~is_probability]
    pending = [rest]
    while pending:
        if len(members := pending.pop()):
            typical, in_cluster, are_logits = _cluster(slices, members, rectified=ops.Max in head)
            yield from _judge(slices, members[in_cluster], typical, are_logits)
            is_larger = slices.square[members] > typical**2
            pending += [members[~in_cluster & is_larger], members[~in_cluster & ~is_larger]]


def _probabilities(slices: _Slices, members: Array, as_one: bool) -> Iterator[tuple[Array, float]]:
    """A classifier's softmax is one part. Elsewhere, what is always large may be boxes or the background class."""
    peak, groups = slices.high[members].max(), [members]
    is_large = slices.square[members] > (peak / _GAP) ** 2
    if not as_one and is_large.any() and slices.high[members[~is_large]].max(initial=0) > peak * _NEAR_ZERO:
        groups = [members[is_large], members[~is_large]]
    for group in groups:
        square = slices.square[group].mean()
        yield group, float(np.sqrt(slices.error[group].mean() / square))
        if len(group) < _MANY and not as_one:
            yield from _each(group, np.sqrt(slices.error[group] / np.maximum(slices.square[group], square)))


def _cluster(slices: _Slices, members: Array, rectified: bool) -> tuple[float, Array, bool]:
    """The median size of these slices, which of them are in its cluster, and whether those look like logits."""
    mean, size = slices.mean[members], np.sqrt(slices.square[members])
    if not size.any():
        return float(np.sqrt(slices.square.mean())), size == 0, False
    ranked = np.sort(size[size > 0])
    typical = float(ranked[len(ranked) // 2])
    least, are_logits = typical / 2, False
    is_core = (size >= least) & (size <= typical * _GAP)
    if mean[size >= least].min() < 0 < mean[size >= least].max():
        # Values on both sides of zero can cancel by chance, but hardly to far less than their neighbours vary.
        spread = np.median(np.sqrt(np.maximum(size**2 - mean**2, 0))[is_core])
        chance = 2 * (100 * len(members)) ** (1 / slices.observations)
        least = min(least, (spread if slices.observations > 1 else typical) / chance)
        are_logits = bool(spread < typical / 2)  # The samples are so alike that chance sets each slice's size.
    if len(members) >= _WIDE and is_core.mean() > 1 / 3:
        below = ranked[ranked <= typical]
        least = min(least, below[1:][below[1:] > below[:-1] * _GAP].max(initial=0))
    if len(members) >= _MANY and rectified and not slices.low[members].any():  # Features that seldom fire.
        least = 0
    return typical, ((size >= least) | (size == 0)) & (size <= typical * _GAP), are_logits


def _judge(slices: _Slices, cluster: Array, typical: float, are_logits: bool) -> Iterator[tuple[Array, float]]:
    """In a large cluster, and among logits, no slice is judged more strictly than the typical one."""
    are_many = len(cluster) >= _MANY
    least = typical if are_many or are_logits else typical / 2
    errors = np.sqrt(slices.error[cluster] / np.maximum(slices.square[cluster], least**2))
    if are_many:
        yield cluster, float(np.sqrt(np.mean(errors**2)))
        is_ordinary = slices.square[cluster] >= np.median(slices.square[cluster]) / 4
        stands_out = errors > _STANDS_OUT * np.median(errors[is_ordinary])
        cluster, errors = cluster[stands_out], errors[stands_out]
    yield from _each(cluster, errors)


def _each(members: Array, errors: Array) -> Iterator[tuple[Array, float]]:
    """Only the worst can matter."""
    if len(members):
        yield members[[errors.argmax()]], float(errors.max())


def _index_text(indices: Array) -> str:
    first, last = indices[0], indices[-1]
    if first == last:
        return str(first)
    return f"{first}:{last + 1}" if last - first < len(indices) else f"{len(indices)} of {first}:{last + 1}"
