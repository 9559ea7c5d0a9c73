"""Operators that read or change a shape, or that move a tensor's elements."""

from collections.abc import Callable

from nnc import ops
from nnc.importers.offsets import offsets
from nnc.importers.operands import integers, pairs, require_rank, with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import indexing, shaping
from nnc.importers.tflite.schema import activate, circle, name_of
from nnc.importers.tflite.tensors import element_type
from nnc.ir import Value, constant, maximum
from nnc.ops.checks import replaced
from nnc.ops.control import PutRow


def _reshape(x: Value, shape: Value | None = None, *, new_shape: tuple[int, ...] | None = None) -> Value:
    """The operand wins if it is a vector. Old files have only the option, where [0] stands for a scalar."""
    if shape is not None and (shape.rank == 1 or new_shape is None):
        return shaping.reshape(x, shape)
    return ops.reshape(x, () if new_shape is None or new_shape == (0,) else new_shape)


def _concatenation(*parts: Value, axis: int = 0, fused_activation_function: int = 0) -> Value:
    return activate(ops.concat(parts, axis), fused_activation_function)


def _pack(*parts: Value, values_count: int = 0, axis: int = 0) -> Value:
    ops.require(values_count == len(parts), f"it has {len(parts)} inputs, but its options say {values_count}")
    return ops.concat([ops.unsqueeze(part, [axis]) for part in parts], axis)


def _mirror_pad(x: Value, paddings: Value, *, mode: int = 0) -> Value:
    name, pads = name_of(circle.MirrorPadMode.MirrorPadMode, mode), pairs(paddings, "paddings", x.rank)
    ops.require(name in shaping.MIRRORS, f"there is no mirror mode {mode}")
    for pad, extent in zip(pads, x.shape, strict=True):
        ops.require_at_least(extent, maximum(*pad), f"its paddings {pads} are wider than {x.type}")
    return ops.pad(x, pads, shaping.MIRRORS[name])


def _dilate(x: Value, dilations: Value, fill: Value) -> Value:
    """Puts dilation - 1 fill values between neighbours."""
    for axis, dilation in enumerate(integers(dilations, "dilations", x.rank)):
        ops.require(dilation > 0, "its dilations must be positive")
        gaps = [(0, dilation - 1 if k == axis + 1 else 0) for k in range(x.rank + 1)]
        spaced = ops.pad(ops.unsqueeze(x, [axis + 1]), gaps, fill=ops.reshape(fill, ()))
        merged = ops.reshape(spaced, replaced(x.shape, axis, x.shape[axis] * dilation))
        x = ops.slice_axes(merged, {axis: slice(merged.shape[axis] - dilation + 1)})
    return x


def _shape(x: Value, *, out_type: int = 0) -> Value:
    dtype = element_type(out_type)
    ops.require(dtype.kind == "i", f"a shape cannot be {dtype}")
    return constant(x.shape, dtype)


def _with_blocks(move: Callable[[Value, tuple[int, int]], Value]) -> Converter:
    def convert(x: Value, *, block_size: int = 0) -> Value:
        require_rank(x, 4)
        return move(x, (block_size, block_size))

    return convert


def _dynamic_update_slice(x: Value, update: Value, start: Value) -> Value:
    """A start is moved as far as it takes for the update to fit."""
    ops.require(update.rank == x.rank, problem := f"its update {update.type} does not fit in {x.type}")
    for length, extent in zip(update.shape, x.shape, strict=True):
        ops.require_at_least(extent, length, problem)
    if update.size == 0:
        return x
    if x.rank and update.shape == (1, *x.shape[1:]):
        place = offsets(start, "start")[0].value
        return PutRow()(x, ops.clip(place, 0, x.shape[0] - 1), ops.squeeze(update, [0]))
    covered = constant(True)
    for axis, first in enumerate(shaping.coordinates(start, x, "start")):
        extent, length = x.shape[axis], update.shape[axis]
        if length != extent:
            wanted = ops.Sub(ops.arange(extent), ops.clip(first, 0, extent - length))
            nearest = ops.clip(wanted, 0, length - 1)
            update = ops.Gather(axis)(update, nearest)
            covered = ops.And(covered, with_rank(ops.Equal(wanted, nearest), x.rank - axis))
    return ops.Where(covered, update, x)


def _unique(x: Value, *, idx_out_type: int = circle.TensorType.TensorType.INT32) -> list[Value]:
    require_rank(x, 1)
    return indexing.unique(x, 0, element_type(idx_out_type))


CONVERTERS: dict[str, Converter] = {
    "RESHAPE": _reshape,
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "DEPTH_TO_SPACE": _with_blocks(ops.depth_to_space),
    "SPACE_TO_DEPTH": _with_blocks(ops.space_to_depth),
    "DILATE": _dilate,
    "MIRROR_PAD": _mirror_pad,
    "SHAPE": _shape,
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "SPLIT": shaping.split,
    "SPLIT_V": shaping.split_v,
    "EMBEDDING_LOOKUP": lambda indices, table: ops.Gather(0)(table, indices),
    "GATHER": indexing.gather,
    "UNIQUE": _unique,
}
