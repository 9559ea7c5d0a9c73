"""Operators that sort elements into bins or segments."""

from math import prod

import numpy as np

from nnc import ops
from nnc.importers.operands import cast, integers, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import indexing
from nnc.importers.tf_common.lengths import length
from nnc.ir import INT32, Value, constant, limits, most


def _bound(comes_before: ops.Function) -> Converter:
    def convert(edges: Value, values: Value, *, out_type: str) -> Value:
        """A binary search, which settles one bit of the result at a time."""
        require_rank(edges, 2, "sorted input")
        count, found = edges.shape[1], ops.broadcast_to(constant(0, INT32), values.shape)
        for bit in reversed(range(most(count).bit_length())):
            tried = ops.Min(ops.Add(found, 2**bit), count)
            edge = indexing.gather(edges, ops.Sub(tried, 1), axis=1, batch_dims=1)
            found = ops.Where(comes_before(edge, values), tried, found)
        return cast(found, np.dtype(out_type))

    return convert


def _constant_size(size: Value) -> Value:
    """tf.math.bincount clamps the largest number between two lengths. If those meet, the data has no say."""
    if (upper := size.producer) and upper.op == ops.Min:
        highest, rest = upper.inputs
        if highest.data is not None and (lower := rest.producer) and lower.op == ops.Max:
            least = lower.inputs[0].data
            return highest if least is not None and np.all(least >= highest.data) else size
    return size


def _bincount(x: Value, size: Value, weights: Value, *, binary_output: bool = False) -> Value:
    """A row of counts for each row of x. Numbers from `size` on are left out."""
    count, lines = length(_constant_size(size), "size"), x.shape[:-1]
    starts = ops.Mul(ops.reshape(ops.arange(prod(lines), INT32), (*lines, 1)), count)
    # Looking a number up fails if it is negative, as TensorFlow does.
    bins = ops.Where(ops.Less(x, 0), constant(count + 1, x.dtype), ops.Min(x, count))
    bins = ops.Gather(0)(ops.arange(count + 1, INT32), bins)
    places = ops.Where(ops.Less(bins, count), ops.Add(bins, starts), -1)
    one, zero = constant(1, weights.dtype), constant(0, weights.dtype)
    added = ops.reshape(weights, places.shape) if weights.size != 0 and not binary_output else one
    zeros = ops.broadcast_to(zero, [prod(lines) * count])
    counts = ops.Scatter(None if binary_output else ops.Add)(zeros, places, ops.broadcast_to(added, places.shape))
    return ops.reshape(counts, (*lines, count))


def _segments(reduction: ops.Reduction) -> Converter:
    def convert(x: Value, segments: Value) -> Value:
        """An empty segment gives 0, or 1 as a product."""
        numbers = integers(segments, "segments")
        ops.require(min(numbers, default=0) >= 0, "its segments must not be negative")
        count = constant(max(numbers, default=-1) + 1)
        combined = indexing.unsorted_segment("sum" if reduction == "mean" else reduction)(x, segments, count)
        assert isinstance(combined, Value)
        limits.reserve(most(combined.shape[0]))
        sizes = with_rank(constant(np.bincount(np.array(numbers, int))), x.rank)
        if reduction == "mean":
            return ops.Div(combined, cast(ops.Max(sizes, 1), x.dtype))
        return ops.Where(ops.Equal(sizes, 0), int(reduction == "product"), combined)

    return convert


def _stitch(*operands: Value) -> Value:
    """Of parts with the same index, the last wins."""
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    numbers = [number for index in indices for number in integers(index, "indices")]
    ops.require(min(numbers, default=0) >= 0, "its indices must not be negative")
    rows = ops.concat([ops.reshape(x, (k.size, *x.shape[k.rank :])) for k, x in zip(indices, parts, strict=True)], 0)
    zeros = ops.broadcast_to(constant(0, rows.dtype), (max(numbers, default=-1) + 1, *rows.shape[1:]))
    return ops.Scatter()(zeros, constant(numbers, INT32), rows)


CONVERTERS: dict[str, Converter] = {
    "Bincount": lambda x, size, weights: _bincount(ops.reshape(x, [x.size]), size, weights),
    "DenseBincount": _bincount,
    "DynamicStitch": _stitch,
    "LowerBound": _bound(ops.Less),
    "UpperBound": _bound(ops.LessEqual),
    "SegmentMax": _segments("max"),
    "SegmentMean": _segments("mean"),
    "SegmentMin": _segments("min"),
    "SegmentProd": _segments("product"),
}
