"""Reductions, scans and normalizations."""

from functools import reduce
from math import prod
from typing import Literal

from nnc import ops
from nnc.importers.source import Converter
from nnc.importers.tflite.operators.common import activate, cast, integer, integers, require_rank
from nnc.importers.tflite.tensors import element_type
from nnc.ir import INT64, Value
from nnc.ops.checks import require_float

_SMALLEST_L2_NORM = 1e-6


def _last_axis(x: Value) -> int:
    return ops.normalize_axis(-1, x.rank)


def _reducer(reduction: ops.Reduction) -> Converter:
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        given = integers(axes, "axes")
        if not given or x.rank == 0:
            return x
        reduced = tuple({ops.normalize_axis(axis, x.rank) for axis in given})
        if reduction == "mean" and x.dtype.kind != "f":
            total = ops.Reduce("sum", reduced)(cast(x, INT64))
            result = cast(ops.Div(total, prod(x.shape[axis] for axis in reduced)), x.dtype)
        else:
            result = ops.Reduce(reduction, reduced)(x)
        return result if keep_dims else ops.squeeze(result, reduced)

    return convert


def _arg(extreme: Literal["max", "min"]) -> Converter:
    def convert(x: Value, axis: Value, *, output_type: int = 0) -> Value:
        dtype, along = element_type(output_type), ops.normalize_axis(integer(axis, "axis"), x.rank)
        ops.require(dtype.kind == "i", f"an index cannot be {dtype}")
        return cast(ops.squeeze(ops.ArgReduce(along, extreme)(x), [along]), dtype)

    return convert


def _shifted(x: Value, axis: int, steps: int) -> Value:
    """Moves the elements towards the end of an axis, or for negative steps its start. Zeros fill the gap."""
    return ops.pad(x, [(steps, -steps) if k == axis else (0, 0) for k in range(x.rank)])


def _cumsum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    """Each round doubles how many elements every sum covers."""
    along, direction = ops.normalize_axis(integer(axis, "axis"), x.rank), -1 if reverse else 1
    if exclusive and x.size:
        x = _shifted(x, along, direction)
    covered = 1
    while covered < x.shape[along]:
        x = ops.Add(x, _shifted(x, along, direction * covered))
        covered *= 2
    return x


def _softmax(x: Value, *, beta: float = 0.0) -> Value:
    require_float(x.type)
    return ops.Softmax(_last_axis(x))(x if beta == 1 else ops.Mul(x, beta))


def _l2_normalization(x: Value, *, fused_activation_function: int = 0) -> Value:
    norm = ops.Sqrt(ops.Reduce("sum", (_last_axis(x),))(ops.Mul(x, x)))
    return activate(ops.Div(x, ops.Max(norm, _SMALLEST_L2_NORM)), fused_activation_function)


def _local_response_normalization(
    x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    """x / (bias + alpha * the sum of the squares within `radius` channels) ** beta"""
    require_rank(x, 4)
    require_float(x.type)
    ops.require(radius >= 0, f"its radius {radius} must not be negative")
    channels = x.shape[-1]
    reach = min(radius, channels)
    squares = ops.pad(ops.Mul(x, x), [(0, 0)] * 3 + [(reach, reach)])
    total = reduce(ops.Add, (ops.slice_axes(squares, {-1: slice(k, k + channels)}) for k in range(2 * reach + 1)))
    return ops.Mul(x, ops.Pow(ops.Add(ops.Mul(total, alpha), bias), -beta))


def _instance_norm(
    x: Value, gamma: Value, beta: Value, *, epsilon: float = 0.0, fused_activation_function: int = 0
) -> Value:
    require_rank(x, 4)
    normalized = ops.Normalize((1, 2), epsilon)(x)
    return activate(ops.Add(ops.Mul(normalized, gamma), beta), fused_activation_function)


def _rms_norm(x: Value, gamma: Value, *, epsilon: float = 0.0) -> Value:
    mean_square = ops.Reduce("mean", (_last_axis(x),))(ops.Mul(x, x))
    return ops.Mul(ops.Div(x, ops.Sqrt(ops.Add(mean_square, epsilon))), gamma)


CONVERTERS: dict[str, Converter] = {
    "MEAN": _reducer("mean"),
    "SUM": _reducer("sum"),
    "REDUCE_ALL": _reducer("min"),
    "REDUCE_ANY": _reducer("max"),
    "REDUCE_MAX": _reducer("max"),
    "REDUCE_MIN": _reducer("min"),
    "REDUCE_PROD": _reducer("product"),
    "ARG_MAX": _arg("max"),
    "ARG_MIN": _arg("min"),
    "CUMSUM": _cumsum,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": lambda x: ops.Softmax(_last_axis(x), log=True)(x),
    "L2_NORMALIZATION": _l2_normalization,
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    # Circle's own.
    "INSTANCE_NORM": _instance_norm,
    "RMS_NORM": _rms_norm,
}
