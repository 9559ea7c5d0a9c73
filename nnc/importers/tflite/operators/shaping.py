"""Operators that read, change or fill a shape."""

from nnc import ops
from nnc.importers.operands import integer, integers, pairs
from nnc.importers.source import Converter
from nnc.importers.tf_common import shaping
from nnc.importers.tflite.operators.common import activate
from nnc.importers.tflite.schema import circle, name_of
from nnc.importers.tflite.tensors import element_type
from nnc.ir import INT32, Value, constant
from nnc.ops.checks import replaced

_MIRRORS: dict[str, ops.PadMode] = {"REFLECT": "reflect", "SYMMETRIC": "symmetric"}


def _reshape(x: Value, shape: Value | None = None, *, new_shape: tuple[int, ...] | None = None) -> Value:
    """The operand wins if it is a vector. Old files have only the option, where [0] stands for a scalar."""
    if shape is not None and (shape.rank == 1 or new_shape is None):
        return ops.reshape(x, integers(shape, "shape"))
    return ops.reshape(x, () if new_shape is None or new_shape == (0,) else new_shape)


def _concatenation(*parts: Value, axis: int = 0, fused_activation_function: int = 0) -> Value:
    return activate(ops.concat(parts, axis), fused_activation_function)


def _pack(*parts: Value, values_count: int = 0, axis: int = 0) -> Value:
    ops.require(values_count == len(parts), f"it has {len(parts)} inputs, but its options say {values_count}")
    return ops.concat([ops.unsqueeze(part, [axis]) for part in parts], axis)


def _mirror_pad(x: Value, paddings: Value, *, mode: int = 0) -> Value:
    name, pads = name_of(circle.MirrorPadMode.MirrorPadMode, mode), pairs(paddings, "paddings", x.rank)
    ops.require(name in _MIRRORS, f"there is no mirror mode {mode}")
    fits = all(max(pad) <= extent for pad, extent in zip(pads, x.shape, strict=True))
    ops.require(fits, f"its paddings {pads} are wider than {x.type}")
    return ops.pad(x, pads, _MIRRORS[name])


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


CONVERTERS: dict[str, Converter] = {
    "EXPAND_DIMS": lambda x, axis: ops.unsqueeze(x, [integer(axis, "axis")]),
    "RESHAPE": _reshape,
    "SQUEEZE": shaping.squeeze,
    "TRANSPOSE": lambda x, permutation: ops.transpose(x, integers(permutation, "permutation")),
    "BROADCAST_TO": lambda x, shape: ops.broadcast_to(x, integers(shape, "shape")),
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "TILE": lambda x, repeats: ops.tile(x, integers(repeats, "repeat counts")),
    "DILATE": _dilate,
    "MIRROR_PAD": _mirror_pad,
    "PAD": shaping.pad,
    "PADV2": shaping.pad,
    "BROADCAST_ARGS": shaping.broadcast_args,
    "RANK": lambda x: constant(x.rank, INT32),
    "SHAPE": _shape,
    "FILL": lambda shape, value: ops.broadcast_to(ops.reshape(value, ()), integers(shape, "shape")),
    "RANGE": shaping.sequence,
    "ZEROS_LIKE": lambda x: ops.broadcast_to(constant(0, x.dtype), x.shape),
}
