"""Operators that shape, slice, index and reduce."""

from math import prod

import numpy as np

from nnc import ops
from nnc.importers.operands import extents, integer, integers, known, pairs
from nnc.importers.selection import true_places
from nnc.importers.source import Converter
from nnc.importers.tf_common import arithmetic, indexing, shaping
from nnc.importers.tf_common.lengths import length
from nnc.ir import INT32, Value, constant, fixed, limits, maximum, symbolic


def mirror_pad(x: Value, paddings: Value, *, mode: str) -> Value:
    return ops.pad(x, pairs(paddings, "paddings", x.rank), shaping.MIRRORS[mode])


def _gather(x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    return indexing.gather(x, indices, axis=integer(axis, "axis"), batch_dims=batch_dims)


def _resource_gather(variable: Value, indices: Value, *, batch_dims: int, dtype: str) -> Value:
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return indexing.gather(variable, indices, axis=axis, batch_dims=batch_dims)


def _scatter_into(combine: ops.Function | None) -> Converter:
    return lambda x, indices, updates: indexing.scatter_into(x, indices, updates, combine)


def _update_slice(x: Value, begin: Value, end: Value, strides: Value, update: Value, **masks: int) -> Value:
    numbered = ops.reshape(ops.arange(x.size, INT32), x.shape)
    places = shaping.strided_slice(numbered, begin, end, strides, **masks)  # type: ignore[arg-type]
    return ops.reshape(ops.Scatter()(ops.reshape(x, [-1]), places, ops.broadcast_to(update, places.shape)), x.shape)


def _list_diff(x: Value, removed: Value, *, out_idx: str) -> list[Value]:
    """Early versions of tensordot use it to find the axes that are left."""
    (kept,) = np.nonzero(~np.isin(known(x, "input"), known(removed, "input")))
    return [ops.Gather(0)(x, kept), constant(kept, out_idx)]


def _roll(x: Value, shift: Value, axis: Value) -> Value:
    shifts = ops.split(ops.reshape(shift, [shift.size]), 0, [1] * fixed(shift.size))
    for steps, along in zip(shifts, integers(axis, "axis", len(shifts)), strict=True):
        along = ops.normalize_axis(along, x.rank)
        extent = x.shape[along]
        moved = ops.FloorMod(steps, maximum(extent, 1))
        if symbolic(moved) is None:  # Negative indices count from the end.
            x = ops.Gather(along)(x, ops.Sub(ops.arange(extent, shift.dtype), moved))
        else:
            (count,) = extents(moved, "shift")
            x = ops.concat(ops.split(x, along, [extent - count, count])[::-1], along)
    return x


def _lin_space(start: Value, stop: Value, num: Value) -> Value:
    count = length(num, "count")
    if isinstance(count, int) and start.data is not None and stop.data is not None:
        limits.reserve(count)
        return constant(np.linspace(start.data, stop.data, count), start.dtype)
    step = ops.Div(ops.Sub(stop, start), maximum(count - 1, 1))
    return ops.Add(ops.Mul(ops.arange(count, start.dtype), step), start)


def _unique(x: Value, axis: Value | None = None, *, out_idx: str) -> list[Value]:
    axes = integers(axis, "axis") if axis else []
    ops.require(len(axes) == 1 or (not axes and x.rank == 1), f"it needs one axis of {x.type}")
    return indexing.unique(x, ops.normalize_axis(axes[0], x.rank) if axes else 0, np.dtype(out_idx))


def _partition(x: Value, partitions: Value, *, num_partitions: int) -> list[Value]:
    ops.require(x.shape[: partitions.rank] == partitions.shape, f"its partitions {partitions.type} do not fit {x.type}")
    rows = ops.reshape(x, (partitions.size, *x.shape[partitions.rank :]))
    limits.require_steps(num_partitions)
    # Looking a number up fails if it names no partition, as TensorFlow does.
    numbers = ops.Gather(0)(ops.arange(num_partitions), ops.Where(ops.Less(partitions, 0), num_partitions, partitions))
    return [ops.Gather(0)(rows, true_places(ops.Equal(numbers, k))) for k in range(num_partitions)]


def _euclidean_norm(x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return ops.Sqrt(arithmetic.reducer("sum")(ops.Mul(x, x), axes, keep_dims=keep_dims))


def _l2_loss(x: Value) -> Value:
    squares = ops.reshape(ops.Mul(x, x), [x.size])
    return ops.reshape(ops.Mul(ops.Reduce("sum", (0,))(squares), 0.5), ())


def _diag(x: Value) -> Value:
    return ops.reshape(indexing.matrix_diag(ops.reshape(x, [x.size])), x.shape * 2)


def _diag_part(x: Value) -> Value:
    half = x.shape[: x.rank // 2]
    ops.require(x.shape == half * 2, f"{x.type} has no diagonal")
    return ops.reshape(ops.slice_axes(ops.reshape(x, [x.size]), {0: slice(None, None, fixed(prod(half)) + 1)}), half)


CONVERTERS: dict[str, Converter] = {
    "Shape": lambda x, *, out_type: constant(x.shape, out_type),
    "ShapeN": lambda *tensors, out_type: [constant(x.shape, out_type) for x in tensors],
    "Size": lambda x, *, out_type: constant(x.size, out_type),
    "LinSpace": _lin_space,
    "OnesLike": lambda x: ops.broadcast_to(constant(1, x.dtype), x.shape),
    "Reshape": shaping.reshape,
    "InvertPermutation": lambda x: constant(np.argsort(integers(x, "permutation")), x.dtype),
    "ListDiff": _list_diff,
    **dict.fromkeys(["Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"], _unique),
    "DynamicPartition": _partition,
    "Concat": lambda axis, *parts: ops.concat(parts, integer(axis, "axis")),
    "ConcatV2": lambda *operands: ops.concat(operands[:-1], integer(operands[-1], "axis")),
    "Pack": lambda *parts, axis: ops.concat([ops.unsqueeze(part, [axis]) for part in parts], axis),
    "MirrorPad": mirror_pad,
    "Roll": _roll,
    "Split": lambda axis, x, *, num_split: shaping.split(axis, x, num_splits=num_split),
    "SplitV": lambda x, sizes, axis, *, num_split: shaping.split_v(x, sizes, axis, num_splits=num_split),
    "Diag": _diag,
    "DiagPart": _diag_part,
    "Gather": lambda x, indices: ops.Gather(0)(x, indices),
    "GatherV2": _gather,
    "ResourceGather": _resource_gather,
    "TensorScatterAdd": _scatter_into(ops.Add),
    "TensorScatterMax": _scatter_into(ops.Max),
    "TensorScatterMin": _scatter_into(ops.Min),
    "TensorScatterSub": _scatter_into(ops.Sub),
    "TensorScatterUpdate": _scatter_into(None),
    "TensorStridedSliceUpdate": _update_slice,
    "EuclideanNorm": _euclidean_norm,
    "L2Loss": _l2_loss,
    "ArgMax": lambda x, axis, *, output_type: arithmetic.arg_extreme(x, axis, "max", np.dtype(output_type)),
    "ArgMin": lambda x, axis, *, output_type: arithmetic.arg_extreme(x, axis, "min", np.dtype(output_type)),
    "Cumprod": arithmetic.cumprod,
    "Softmax": lambda x: ops.Softmax(x.rank - 1)(x),
}
