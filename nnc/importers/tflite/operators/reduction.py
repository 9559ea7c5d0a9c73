"""Pooling, resizing, reductions and normalizations."""

from collections.abc import Callable

from nnc import ops
from nnc.importers import resizing
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import arithmetic
from nnc.importers.tflite.schema import SAME, activate, padded
from nnc.importers.tflite.tensors import element_type
from nnc.ir import Value
from nnc.ops.checks import require_float

_SMALLEST_L2_NORM = 1e-6


def _last_axis(x: Value) -> int:
    return ops.normalize_axis(-1, x.rank)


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


def _pool(pool: Callable[[Value, ops.Window], Value]) -> Converter:
    def convert(
        x: Value,
        *,
        padding: int = SAME,
        filter_height: int = 0,
        filter_width: int = 0,
        stride_h: int = 0,
        stride_w: int = 0,
        fused_activation_function: int = 0,
    ) -> Value:
        require_rank(x, 4)
        window = padded(ops.Window.of((filter_height, filter_width), (stride_h, stride_w)), padding, x.shape[1:3])
        return activate(pool(x, window), fused_activation_function)

    return convert


CONVERTERS: dict[str, Converter] = {
    "ARG_MAX": lambda x, axis, *, output_type=0: arithmetic.arg_extreme(x, axis, "max", element_type(output_type)),
    "ARG_MIN": lambda x, axis, *, output_type=0: arithmetic.arg_extreme(x, axis, "min", element_type(output_type)),
    "SOFTMAX": _softmax,
    "L2_NORMALIZATION": _l2_normalization,
    "LOCAL_RESPONSE_NORMALIZATION": arithmetic.local_response_normalization,
    # Circle's own.
    "INSTANCE_NORM": _instance_norm,
    "RMS_NORM": _rms_norm,
    "AVERAGE_POOL_2D": _pool(lambda x, window: ops.AveragePool(window)(x)),
    "L2_POOL_2D": _pool(lambda x, window: ops.Sqrt(ops.AveragePool(window)(ops.Mul(x, x)))),
    "MAX_POOL_2D": _pool(lambda x, window: ops.MaxPool(window)(x)),
    "RESIZE_BILINEAR": resizing.resizer(resizing.bilinear),
    "RESIZE_NEAREST_NEIGHBOR": resizing.resizer(resizing.nearest),
}
