"""Reductions, scans and normalizations."""

from typing import Literal

from nnc import ops
from nnc.importers.operands import cast, integer, require_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import reduction
from nnc.importers.tflite.operators.common import activate
from nnc.importers.tflite.tensors import element_type
from nnc.ir import Value
from nnc.ops.checks import require_float

_SMALLEST_L2_NORM = 1e-6


def _last_axis(x: Value) -> int:
    return ops.normalize_axis(-1, x.rank)


def _arg(extreme: Literal["max", "min"]) -> Converter:
    def convert(x: Value, axis: Value, *, output_type: int = 0) -> Value:
        dtype, along = element_type(output_type), ops.normalize_axis(integer(axis, "axis"), x.rank)
        ops.require(dtype.kind == "i", f"an index cannot be {dtype}")
        return cast(ops.squeeze(ops.ArgReduce(along, extreme)(x), [along]), dtype)

    return convert


def _softmax(x: Value, *, beta: float = 0.0) -> Value:
    require_float(x.type)
    return ops.Softmax(_last_axis(x))(x if beta == 1 else ops.Mul(x, beta))


def _l2_normalization(x: Value, *, fused_activation_function: int = 0) -> Value:
    norm = ops.Sqrt(ops.Reduce("sum", (_last_axis(x),))(ops.Mul(x, x)))
    return activate(ops.Div(x, ops.Max(norm, _SMALLEST_L2_NORM)), fused_activation_function)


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
    "MEAN": reduction.reducer("mean"),
    "SUM": reduction.reducer("sum"),
    "REDUCE_ALL": reduction.reducer("min"),
    "REDUCE_ANY": reduction.reducer("max"),
    "REDUCE_MAX": reduction.reducer("max"),
    "REDUCE_MIN": reduction.reducer("min"),
    "REDUCE_PROD": reduction.reducer("product"),
    "ARG_MAX": _arg("max"),
    "ARG_MIN": _arg("min"),
    "CUMSUM": reduction.cumsum,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": lambda x: ops.Softmax(_last_axis(x), log=True)(x),
    "L2_NORMALIZATION": _l2_normalization,
    "LOCAL_RESPONSE_NORMALIZATION": reduction.local_response_normalization,
    # Circle's own.
    "INSTANCE_NORM": _instance_norm,
    "RMS_NORM": _rms_norm,
}
