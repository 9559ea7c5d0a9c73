"""Dense layers, normalizations, arithmetic and activations."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Literal

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import layers
from nnc.importers.caffe2.operators.spatial import is_channels_first
from nnc.importers.layers import batch_matmul
from nnc.importers.operands import with_rank
from nnc.importers.source import Converter, unary
from nnc.ir import Value

_SMALLEST_NORM = 1e-12


def _require_test_mode(is_test: int) -> None:
    if not is_test:
        raise Unsupported("it is in training mode", "export the net with is_test=1")


def _binary(function: ops.Function) -> Converter:
    def convert(a: Value, b: Value, *, broadcast: int = 0, axis: int = -1) -> Value:
        """With `broadcast`, b lines up with the axes of a from `axis` on; -1 means with the last ones."""
        if broadcast and axis != -1 and b.size != 1:
            b = with_rank(b, a.rank - ops.normalize_axis(axis, a.rank))
        return function(a, b)

    return convert


def _fully_connected(x: Value, weights: Value, bias: Value, *, axis: int = 1, axis_w: int = 1) -> Value:
    return layers.dense(x, axis, layers.as_matrix(weights, axis_w), ops.reshape(bias, [bias.size]))


def _matmul(a: Value, b: Value, *, axis_a: int = 1, axis_b: int = 1, trans_a: int = 0, trans_b: int = 0) -> Value:
    a, b = layers.as_matrix(a, axis_a), layers.as_matrix(b, axis_b)
    return batch_matmul(a, b, adjoint_lhs=bool(trans_a), adjoint_rhs=bool(trans_b))


def _batch_matmul(a: Value, b: Value, *, trans_a: int = 0, trans_b: int = 0, broadcast: int = 0) -> Value:
    return batch_matmul(a, b, adjoint_lhs=bool(trans_a), adjoint_rhs=bool(trans_b))


def _spatial_bn(
    x: Value,
    *parameters: Value,
    is_test: int = 0,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    num_batches: int = 1,
    order: str = "NCHW",
) -> Value:
    _require_test_mode(is_test)
    scale, bias, mean, variance = (layers.per_channel(p, x, is_channels_first(order)) for p in parameters)
    return layers.batch_norm(x, scale, bias, mean, variance, epsilon)


def _affine_channel(x: Value, scale: Value, bias: Value, *, order: str = "NCHW", is_learnable: int = 0) -> Value:
    scale, bias = (layers.per_channel(p, x, is_channels_first(order)) for p in (scale, bias))
    return ops.Add(ops.Mul(x, scale), bias)


def _instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5, order: str = "NCHW") -> Value:
    normalized = layers.in_layout(x, is_channels_first(order), ops.Normalize(tuple(range(1, x.rank - 1)), epsilon))
    return _affine_channel(normalized, scale, bias, order=order)


def _group_norm(
    x: Value,
    scale: Value,
    bias: Value,
    *,
    group: int = 32,
    epsilon: float = 1e-5,
    order: str = "NCHW",
) -> Value:
    planes = x if is_channels_first(order) else ops.channels_first(x)
    result = _affine_channel(ops.reshape(layers.normalized_groups(planes, group, epsilon), planes.shape), scale, bias)
    return result if is_channels_first(order) else ops.channels_last(result)


def _layer_norm(
    x: Value, *parameters: Value, axis: int = 1, epsilon: float = 1e-5, elementwise_affine: int = 0
) -> Value:
    ops.require(len(parameters) == 2 * bool(elementwise_affine), "its inputs do not fit elementwise_affine")
    rows = ops.Normalize((1,), epsilon)(layers.as_matrix(x, axis))
    for combine, parameter in zip((ops.Mul, ops.Add), parameters, strict=False):
        rows = combine(rows, ops.reshape(parameter, rows.shape[1:]))
    return ops.reshape(rows, x.shape)


def _normalize(x: Value, *, axis: int = -1) -> Value:
    norm = ops.Sqrt(ops.Reduce("sum", (ops.normalize_axis(axis, x.rank),))(ops.Mul(x, x)))
    return ops.Div(x, ops.Max(norm, _SMALLEST_NORM))


def _prelu(x: Value, slope: Value, *, order: str = "NCHW") -> Value:
    return ops.PRelu(x, layers.per_channel(slope, x, is_channels_first(order)))


def _dropout(x: Value, *, is_test: int = 0, ratio: float = 0.5) -> Value:
    _require_test_mode(is_test or ratio == 0)
    return x


def _softmax(x: Value, *, axis: int = 1) -> Value:
    return ops.reshape(ops.Softmax(1)(layers.as_matrix(x, axis)), x.shape)


def _reducer(reduction: ops.Reduction) -> Converter:
    def convert(x: Value, *, axes: Sequence[int] = (), keepdims: int = 1) -> Value:
        reduced = tuple(ops.normalize_axis(axis, x.rank) for axis in axes or range(x.rank))
        result = ops.Reduce(reduction, reduced)(x)
        return result if keepdims else ops.squeeze(result, reduced)

    return convert


def _end_reducer(reduction: ops.Reduction, end: str) -> Converter:
    def convert(x: Value, *, num_reduce_dim: int = 1) -> Value:
        ops.require(0 < num_reduce_dim <= x.rank, f"it cannot reduce {num_reduce_dim} axes of {x.type}")
        axes = tuple(range(num_reduce_dim) if end == "Front" else range(x.rank - num_reduce_dim, x.rank))
        return ops.squeeze(ops.Reduce(reduction, axes)(x), axes)

    return convert


def _arg(extreme: Literal["max", "min"]) -> Converter:
    def convert(x: Value, *, axis: int = -1, keepdims: int = 1) -> Value:
        found = ops.ArgReduce(ops.normalize_axis(axis, x.rank), extreme)(x)
        return found if keepdims else ops.squeeze(found, [axis])

    return convert


_END_REDUCTIONS: tuple[ops.Reduction, ...] = "max", "mean", "sum"

CONVERTERS: dict[str, Converter] = {
    "BatchMatMul": _batch_matmul,
    "FC": _fully_connected,
    "MatMul": _matmul,
    "AffineChannel": _affine_channel,
    "GroupNorm": _group_norm,
    "InstanceNorm": _instance_norm,
    "LayerNorm": _layer_norm,
    "Normalize": _normalize,
    "SpatialBN": _spatial_bn,
    **{function.kind: _binary(function) for function in (ops.Add, ops.Sub, ops.Mul, ops.Div)},
    **{f.kind: unary(f) for f in (ops.Abs, ops.Cos, ops.Exp, ops.Log, ops.Sigmoid, ops.Sin, ops.Sqrt, ops.Tanh)},
    "Max": lambda *parts: reduce(ops.Max, parts),
    "Mean": lambda *parts: ops.Div(reduce(ops.Add, parts), len(parts)),
    "Min": lambda *parts: reduce(ops.Min, parts),
    "Sum": lambda *parts: reduce(ops.Add, parts),
    "Negative": unary(ops.Neg),
    "Pow": lambda x, *, exponent: ops.Pow(x, exponent),
    "Scale": lambda x, *, scale=1.0: ops.Mul(x, scale),
    "Sqr": lambda x: ops.Mul(x, x),
    "Clip": lambda x, *, min=-math.inf, max=math.inf: ops.clip(x, min, max),
    "Dropout": _dropout,
    "Elu": lambda x, *, alpha=1.0: ops.elu(x, alpha),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: ops.hard_sigmoid(x, alpha, beta),
    "LeakyRelu": lambda x, *, alpha=0.01: ops.PRelu(x, alpha),
    "PRelu": _prelu,
    "Relu": ops.relu,
    "Softmax": _softmax,
    "Softplus": ops.softplus,
    "Softsign": ops.softsign,
    "Swish": ops.swish,
    "ArgMax": _arg("max"),
    "ArgMin": _arg("min"),
    **{f"Reduce{end}{r.title()}": _end_reducer(r, end) for end in ("Front", "Back") for r in _END_REDUCTIONS},
    "ReduceMax": _reducer("max"),
    "ReduceMean": _reducer("mean"),
    "ReduceMin": _reducer("min"),
    "ReduceSum": _reducer("sum"),
}
