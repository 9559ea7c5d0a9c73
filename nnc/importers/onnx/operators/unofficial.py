"""The float operators that ONNX does not define, but that ONNX Runtime runs."""

from collections.abc import Callable, Sequence
from typing import Any

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.layers import batch_matmul, per_channel
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators import linear, normalization, shaping
from nnc.importers.onnx.operators.common import Ints, choose, spatial_axes
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.ir import Extent, Value, constant

# Their parameters have no defaults here.
_ACTIVATIONS: dict[str, Callable[..., Value]] = {
    "Clip": ops.clip,
    "HardSigmoid": lambda x, alpha, beta: ops.hard_sigmoid(x, alpha, beta),
    "LeakyRelu": ops.PRelu,
    "Relu": ops.relu,
    "Sigmoid": ops.Sigmoid,
    "Tanh": ops.Tanh,
    "Elu": lambda x, alpha: ops.elu(x, alpha),
    "Selu": lambda x, alpha, gamma: ops.selu(x, alpha, gamma),
    "Softplus": ops.softplus,
}


def _activated(x: Value, activation: str | None, parameters: Sequence[float]) -> Value:
    return x if activation is None else choose("activation", activation, _ACTIVATIONS)(x, *parameters)


def _plus(x: Value, term: Value | None) -> Value:
    return x if term is None else ops.Add(x, term)


def _conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[float] = (),
    **window: Any,
) -> Value:
    return _activated(_plus(linear.conv(x, weights, bias, **window), residual), activation, activation_params)


def _gemm(
    *operands: Value,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **product: Any,
) -> Value:
    parameters = [x for x in (activation_alpha, activation_beta, activation_gamma) if x is not None]
    return _activated(linear.gemm(*operands, **product), activation, parameters)


def _matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    """With transBatch, an operand's rows come before its batch axes."""
    a, b = (
        ops.transpose(x, (*range(1, x.rank - 1), 0, -1)) if rows_first else x
        for x, rows_first in ((a, transBatchA), (b, transBatchB))
    )
    return ops.Mul(batch_matmul(a, b, adjoint_lhs=bool(transA), adjoint_rhs=bool(transB)), alpha)


def _with_sum(normalized: Value, total: Value, layer: NodeLayer) -> list[Value | None]:
    if any(layer.outputs[1:3]):
        raise Unsupported("its statistics serve training")
    return [normalized, None, None, total]


def _skip_layer_norm(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    layer: NodeLayer,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = _plus(ops.Add(x, skip), bias)
    return _with_sum(normalization.layer_norm(total, scale, shift, epsilon=epsilon)[0], total, layer)


def _skip_rms_norm(
    x: Value, skip: Value, scale: Value, bias: Value | None = None, *, layer: NodeLayer, epsilon: float = 1e-12
) -> list[Value | None]:
    total = _plus(ops.Add(x, skip), bias)
    return _with_sum(normalization.rms_norm(total, scale, epsilon=epsilon), total, layer)


# Of the domain com.microsoft. ONNX Runtime's optimizer writes them, and each is taken apart again.
FUSIONS: dict[str, Converter] = {
    "BiasGelu": lambda x, bias: ops.gelu(ops.Add(x, bias)),
    "FastGelu": lambda x, bias=None: ops.gelu(_plus(x, bias), approximate=True),
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "Gelu": lambda x: ops.gelu(x),
    "QuickGelu": lambda x, *, alpha=1.702: ops.Mul(x, ops.Sigmoid(ops.Mul(x, alpha))),
    "SkipLayerNormalization": _skip_layer_norm,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
}


def _image_scaler(x: Value, *, scale: float = 1.0, bias: Sequence[float] = (0.0,)) -> Value:
    return ops.Add(ops.Mul(x, scale), per_channel(constant(bias, x.dtype), x))


def _crop(x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    """`border` is left, top, right and bottom. `scale`, a height and a width, overrides the last two."""
    require_rank(x, 4)
    left, top, right, bottom = border
    pads: list[tuple[Extent, Extent]] = [(-top, -bottom), (-left, -right)]
    if scale:
        pads = [(-top, top + scale[0] - x.shape[2]), (-left, left + scale[1] - x.shape[3])]
    for pad in *pads[0], *pads[1]:
        ops.require_at_least(-pad, 0, f"the crop leaves {x.type}")
    return ops.pad(x, [(0, 0), (0, 0), *pads])


def _mean_variance_normalization(x: Value, *, across_channels: int = 0, normalize_variance: int = 1) -> Value:
    """Like the operator that replaced it, it pools the batch."""
    axes = (0, *([1] if across_channels else []), *spatial_axes(x))
    return ops.Normalize(axes, 0)(x) if normalize_variance else ops.Sub(x, ops.Reduce("mean", axes)(x))


# Of the default domain, in opsets that do not define them. Most were experimental until ONNX 1.5 withdrew them.
WITHDRAWN: dict[str, Converter] = {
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
