"""Operators of the default domain that the model's opset does not define, but that ONNX Runtime runs.

Most were experimental until ONNX 1.5 withdrew them, and early converters wrote them.
"""

from collections.abc import Sequence

from nnc import ops
from nnc.importers.layers import per_channel
from nnc.importers.onnx.operators import normalization, shaping
from nnc.importers.onnx.operators.common import Ints, spatial_axes
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.ir import Value, constant


def _image_scaler(x: Value, *, scale: float = 1.0, bias: Sequence[float] = (0.0,)) -> Value:
    return ops.Add(ops.Mul(x, scale), per_channel(constant(bias, x.dtype), x))


def _crop(x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    """`border` is left, top, right and bottom. `scale`, a height and a width, overrides the last two."""
    require_rank(x, 4)
    left, top, right, bottom = border
    if scale:
        bottom, right = x.shape[2] - top - scale[0], x.shape[3] - left - scale[1]
    ops.require(min(left, top, right, bottom) >= 0, f"the crop leaves {x.type}")
    return ops.pad(x, [(0, 0), (0, 0), (-top, -bottom), (-left, -right)])


def _mean_variance_normalization(x: Value, *, across_channels: int = 0, normalize_variance: int = 1) -> Value:
    """Like the operator that replaced it, it pools the batch."""
    axes = (0, *([1] if across_channels else []), *spatial_axes(x))
    return ops.Normalize(axes, 0)(x) if normalize_variance else ops.Sub(x, ops.Reduce("mean", axes)(x))


CONVERTERS: dict[str, Converter] = {
    "Affine": lambda x, *, alpha=1.0, beta=0.0: ops.Add(ops.Mul(x, alpha), beta),
    "Crop": _crop,
    "DynamicSlice": shaping.slice_by_operands,
    "ImageScaler": _image_scaler,
    "LayerNormalization": normalization.layer_norm,
    "MeanVarianceNormalization": _mean_variance_normalization,
    "ParametricSoftplus": lambda x, *, alpha, beta: ops.Mul(ops.softplus(ops.Mul(x, beta)), alpha),
    "Scale": lambda x, *, scale=1.0: ops.Mul(x, scale),
    "ScaledTanh": lambda x, *, alpha, beta: ops.Mul(ops.Tanh(ops.Mul(x, beta)), alpha),
    "SimplifiedLayerNormalization": normalization.rms_norm,
    "ThresholdedRelu": lambda x, *, alpha=1.0: ops.Where(ops.Less(alpha, x), x, 0),
}
