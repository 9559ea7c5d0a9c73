"""Dense layers, normalizations, activations and reductions."""

import math
from functools import reduce

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers
from nnc.importers.caffe.caffemodel import Blobs
from nnc.importers.caffe.prototxt import Enum, Repeated, enum_name, repeated
from nnc.importers.operands import cast, with_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, INT32, Shape, Value

_NATURAL_BASE = -1


def _affine(x: Value, scale: float, shift: float = 0) -> Value:
    scaled = x if scale == 1 else ops.Mul(x, scale)
    return scaled if shift == 0 else ops.Add(scaled, shift)


def _inner_product(
    x: Value, *, blobs: Blobs, num_output: int, bias_term: bool = True, axis: int = 1, transpose: bool = False
) -> Value:
    shape = (num_output, layers.as_matrix(x, axis).shape[1])
    weights, *bias = blobs.shaped(shape[::-1] if transpose else shape, [num_output] if bias_term else None)
    return layers.dense(x, axis, ops.transpose(weights, (1, 0)) if transpose else weights, bias[0] if bias else None)


def _embed(x: Value, *, blobs: Blobs, num_output: int, input_dim: int, bias_term: bool = True) -> Value:
    table, *bias = blobs.shaped((input_dim, num_output), [num_output] if bias_term else None)
    return ops.Gather(0)(reduce(ops.Add, bias, table), cast(x, INT32))


def _batch_norm(
    x: Value, *, blobs: Blobs, use_global_stats: bool = True, eps: float = 1e-5, moving_average_fraction: float = 0.999
) -> Value:
    """The blobs are sums of means and of variances, and the total weight of their terms."""
    channels = x.shape[1:2] or (1,)
    *sums, weight = blobs.shaped(channels, channels, [1])
    if not use_global_stats:
        return ops.Normalize((0, *range(2, x.rank)), eps)(x)
    factor = ops.Where(ops.Equal(weight, 0), 0, ops.Div(1, weight))
    mean, variance = (layers.per_channel(ops.Mul(total, factor), x) for total in sums)
    return layers.batch_norm(x, 1, 0, mean, variance, eps)


def _bn(x: Value, *, blobs: Blobs, bn_mode: Enum = "LEARN") -> Value:
    """SegNet's and ENet's, once the statistics have been folded into its scale and shift."""
    if enum_name("bn_mode", bn_mode, ["LEARN", "INFERENCE"]) != "INFERENCE":
        raise Unsupported("nnc reads only SegNet's form of it, with bn_mode: INFERENCE")
    return _scale(x, blobs=blobs, bias_term=True)


def _covered(x: Value, axis: int, num_axes: int) -> Shape:
    return x.shape[axis:] if num_axes == -1 else x.shape[axis:][:num_axes]


def _from_axis(values: Value, x: Value, axis: int) -> Value:
    """`values`, ready to broadcast against the axes of x from `axis` on."""
    if values.rank == 0:
        return values
    covered = _covered(x, axis, values.rank)
    # OpenCV also lets the last axes be 1, and squeeze-and-excitation nets that were written for it do.
    fits = any(values.shape == covered[:k] + (1,) * (len(covered) - k) for k in range(len(covered) + 1))
    ops.require(fits, f"{values.type} does not fit {x.type} at axis {axis}")
    return with_rank(values, x.rank - ops.normalize_axis(axis, x.rank))


def _scale(
    x: Value, scale: Value | None = None, *, blobs: Blobs, axis: int = 1, num_axes: int = 1, bias_term: bool = False
) -> Value:
    shape = _covered(x, axis, num_axes) if scale is None else scale.shape
    stored = blobs.shaped(shape if scale is None else None, shape if bias_term else None)
    scaled = ops.Mul(x, _from_axis(scale or stored[0], x, axis))
    return ops.Add(scaled, _from_axis(stored[-1], x, axis)) if bias_term else scaled


def _bias(x: Value, bias: Value | None = None, *, blobs: Blobs, axis: int = 1, num_axes: int = 1) -> Value:
    return ops.Add(x, _from_axis(bias or blobs.shaped(_covered(x, axis, num_axes))[0], x, axis))


def _eltwise(
    *parts: Value, operation: Enum = "SUM", coeff: Repeated[float] = None, stable_prod_grad: bool = True
) -> Value:
    ops.require(len({part.shape for part in parts}) == 1, "its inputs differ in shape")
    name = enum_name("operation", operation, ["PROD", "SUM", "MAX"])
    if name == "SUM" and (weights := repeated(coeff)):
        ops.require(len(weights) == len(parts), f"its {len(weights)} coefficients do not fit {len(parts)} inputs")
        parts = tuple(map(_affine, parts, weights))
    return reduce({"PROD": ops.Mul, "SUM": ops.Add, "MAX": ops.Max}[name], parts)


def _relu(x: Value, *, negative_slope: float = 0.0) -> Value:
    return ops.PRelu(x, negative_slope) if negative_slope else ops.relu(x)


def _clip(x: Value, *, min: float, max: float) -> Value:
    return ops.clip(x, min, max)


def _prelu(x: Value, *, blobs: Blobs, channel_shared: bool = False) -> Value:
    (slope,) = blobs.shaped(() if channel_shared else x.shape[1:2])
    return ops.PRelu(x, layers.per_channel(slope, x))


def _power(x: Value, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Value:
    base = _affine(x, scale, shift)
    return base if power == 1 else ops.Pow(base, power)


def _exp(x: Value, *, base: float = _NATURAL_BASE, scale: float = 1.0, shift: float = 0.0) -> Value:
    return ops.Exp(_affine(_affine(x, scale, shift), 1 if base == _NATURAL_BASE else math.log(base)))


def _log(x: Value, *, base: float = _NATURAL_BASE, scale: float = 1.0, shift: float = 0.0) -> Value:
    return _affine(ops.Log(_affine(x, scale, shift)), 1 if base == _NATURAL_BASE else 1 / math.log(base))


def _dropout(x: Value, *, dropout_ratio: float = 0.5, scale_train: bool = True) -> Value:
    """The Faster R-CNN fork can scale when testing instead of when training."""
    return x if scale_train else _affine(x, 1 - dropout_ratio)


def _mvn(x: Value, *, normalize_variance: bool = True, across_channels: bool = False, eps: float = 1e-9) -> Value:
    mean = ops.Reduce("mean", tuple(range(1 if across_channels else 2, x.rank)))
    centred = ops.Sub(x, mean(x))
    return ops.Div(centred, ops.Add(ops.Sqrt(mean(ops.Mul(centred, centred))), eps)) if normalize_variance else centred


def _normalize(
    x: Value, *, blobs: Blobs, across_spatial: bool = True, channel_shared: bool = True, eps: float = 1e-10
) -> Value:
    (scale,) = blobs.shaped(() if channel_shared else x.shape[1:2])
    squares = ops.Reduce("sum", tuple(range(1, x.rank if across_spatial else 2)))(ops.Mul(x, x))
    return ops.Mul(ops.Div(x, ops.Sqrt(ops.Add(squares, eps))), layers.per_channel(scale, x))


def _reduction(x: Value, *, operation: Enum = "SUM", axis: int = 0, coeff: float = 1.0) -> Value:
    name = enum_name("operation", operation, ["", "SUM", "ASUM", "SUMSQ", "MEAN"])
    axes = tuple(range(ops.normalize_axis(axis, x.rank), x.rank))
    terms = ops.Abs(x) if name == "ASUM" else ops.Mul(x, x) if name == "SUMSQ" else x
    return _affine(ops.squeeze(ops.Reduce("mean" if name == "MEAN" else "sum", axes)(terms), axes), coeff)


def _arg_max(x: Value, *, out_max_val: bool = False, top_k: int = 1, axis: int | None = None) -> Value:
    """Indices are floats, and of equal values the last wins."""
    lines, along = (layers.as_matrix(x, 1), 1) if axis is None else (x, ops.normalize_axis(axis, x.rank))
    value, from_end = ops.TopK(along, top_k).apply(ops.slice_axes(lines, {along: slice(None, None, -1)}))
    index = cast(ops.Sub(lines.shape[along] - 1, from_end), FLOAT32)
    if axis is not None:
        return value if out_max_val else index
    rows = ops.concat([index, value], 1) if out_max_val else index
    return with_rank(ops.reshape(rows, (rows.shape[0], -1, top_k)), max(x.rank, 3))


CONVERTERS: dict[str, Converter] = {
    "Embed": _embed,
    "InnerProduct": _inner_product,
    "BatchNorm": _batch_norm,
    "Bias": _bias,
    "Eltwise": _eltwise,
    "MVN": _mvn,
    "Scale": _scale,
    "AbsVal": lambda x: ops.Abs(x),
    "BNLL": ops.softplus,
    "Clip": _clip,
    "Dropout": _dropout,
    "ELU": lambda x, *, alpha=1.0: ops.elu(x, alpha),
    "Exp": _exp,
    "Log": _log,
    "Power": _power,
    "PReLU": _prelu,
    "ReLU": _relu,
    "Sigmoid": lambda x: ops.Sigmoid(x),
    "Swish": lambda x, *, beta=1.0: ops.Mul(x, ops.Sigmoid(_affine(x, beta))),
    "TanH": lambda x: ops.Tanh(x),
    "Threshold": lambda x, *, threshold=0.0: cast(ops.Less(threshold, x), FLOAT32),
    "ArgMax": _arg_max,
    "Reduction": _reduction,
    "Softmax": lambda x, *, axis=1: ops.Softmax(ops.normalize_axis(axis, x.rank))(x),
    # From forks.
    "Axpy": lambda scale, x, y: ops.Add(ops.Mul(with_rank(scale, x.rank), x), y),
    "BN": _bn,
    "Normalize": _normalize,
    "ReLU6": lambda x: ops.clip(x, 0, 6),
}
