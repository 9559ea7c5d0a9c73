"""Operators that shape, slice, index and reduce."""

from math import prod

import numpy as np

from nnc import ops
from nnc.importers.operands import integer, integers, known, pairs
from nnc.importers.source import Converter
from nnc.importers.tf_common import arithmetic, indexing, shaping
from nnc.ir import INT32, Value, constant, limits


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
    numbered = constant(limits.arange(x.size, INT32).reshape(x.shape))
    places = shaping.strided_slice(numbered, begin, end, strides, **masks)  # type: ignore[arg-type]
    return ops.reshape(ops.Scatter()(ops.reshape(x, [-1]), places, ops.broadcast_to(update, places.shape)), x.shape)


def _list_diff(x: Value, removed: Value, *, out_idx: str) -> list[Value]:
    """Early versions of tensordot use it to find the axes that are left."""
    (kept,) = np.nonzero(~np.isin(known(x, "input"), known(removed, "input")))
    return [ops.Gather(0)(x, kept), constant(kept, out_idx)]


def _roll(x: Value, shift: Value, axis: Value) -> Value:
    shifts = ops.split(ops.reshape(shift, [shift.size]), 0, [1] * shift.size)
    for steps, along in zip(shifts, integers(axis, "axis", shift.size), strict=True):
        along = ops.normalize_axis(along, x.rank)
        extent = x.shape[along]
        moved = ops.FloorMod(steps, max(extent, 1))
        if moved.data is None:  # Negative indices count from the end.
            x = ops.Gather(along)(x, ops.Sub(limits.arange(extent, shift.dtype), moved))
        else:
            count = integer(moved, "shift")
            x = ops.concat(ops.split(x, along, [extent - count, count])[::-1], along)
    return x


def _lin_space(start: Value, stop: Value, num: Value) -> Value:
    limits.reserve(count := integer(num, "count"))
    return constant(np.linspace(known(start, "start"), known(stop, "stop"), count), start.dtype)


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
    return ops.reshape(ops.slice_axes(ops.reshape(x, [x.size]), {0: slice(None, None, prod(half) + 1)}), half)


CONVERTERS: dict[str, Converter] = {
    "Shape": lambda x, *, out_type: constant(x.shape, out_type),
    "ShapeN": lambda *tensors, out_type: [constant(x.shape, out_type) for x in tensors],
    "Size": lambda x, *, out_type: constant(x.size, out_type),
    "LinSpace": _lin_space,
    "OnesLike": lambda x: ops.broadcast_to(constant(1, x.dtype), x.shape),
    "Reshape": lambda x, shape: ops.reshape(x, integers(shape, "shape")),
    "InvertPermutation": lambda x: constant(np.argsort(integers(x, "permutation")), x.dtype),
    "ListDiff": _list_diff,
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
