"""Softmax and the normalizations. `stash_type` asks for float32 statistics, and nnc never computes in less."""

from collections.abc import Callable

from onnx import TensorProto

from nnc import ops
from nnc.importers import layers
from nnc.importers.onnx.operators.common import along, converts, spatial_axes
from nnc.importers.onnx.operators.reduction import p_norm
from nnc.importers.onnx.operators.shaping import flatten
from nnc.importers.onnx.tensors import element_type
from nnc.importers.operands import cast
from nnc.ir import Value


def _hardmax(x: Value, axis: int) -> Value:
    places = ops.reshape(ops.arange(x.shape[axis]), along(axis, x.rank))
    return cast(ops.Equal(ops.ArgReduce(axis, "max")(x), places), x.dtype)


def _register_softmax(name: str, function: Callable[[Value, int], Value]) -> None:
    @converts(name)
    def over_trailing_axes(x: Value, *, axis: int = 1) -> Value:
        axis = ops.normalize_axis(axis, x.rank)
        if all(extent == 1 for extent in x.shape[axis + 1 :]):
            return function(x, axis)
        return ops.reshape(function(flatten(x, axis=axis), 1), x.shape)

    @converts(name, since=13)
    def over_one_axis(x: Value, *, axis: int = -1) -> Value:
        return function(x, ops.normalize_axis(axis, x.rank))


_register_softmax("Softmax", lambda x, axis: ops.Softmax(axis)(x))
_register_softmax("LogSoftmax", lambda x, axis: ops.Softmax(axis, log=True)(x))
_register_softmax("Hardmax", _hardmax)


def _per_channel(parameter: Value, x: Value) -> Value:
    """`parameter`, ready to broadcast against [batch, channels, ...]."""
    fits = parameter.shape == (x.shape[1:2] or (1,))
    ops.require(fits, f"{parameter.type} does not have one value for each channel of {x.type}")
    return ops.unsqueeze(cast(parameter, x.dtype), range(1, x.rank - 1))


def _scale_channels(x: Value, scale: Value, bias: Value) -> Value:
    return ops.Add(ops.Mul(x, _per_channel(scale, x)), _per_channel(bias, x))


@converts("BatchNormalization")
def batch_norm(
    x: Value,
    *parameters: Value,
    epsilon: float = 1e-5,
    is_test: int = 0,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value | list[Value]:
    if training_mode:
        return _with_batch_statistics(x, *parameters, epsilon=epsilon, momentum=momentum)
    per_element = not spatial and all(parameter.shape == x.shape[1:] for parameter in parameters)
    scale, bias, mean, variance = (cast(p, x.dtype) if per_element else _per_channel(p, x) for p in parameters)
    return layers.batch_norm(x, scale, bias, mean, variance, epsilon)


def _with_batch_statistics(x: Value, *parameters: Value, epsilon: float, momentum: float) -> list[Value]:
    """PyTorch exports this for inference too, if the layer tracks no statistics. The running ones follow the result."""
    scale, bias, *running = parameters
    axes = (0, *range(2, x.rank))
    mean = ops.Reduce("mean", axes)
    centred = ops.Sub(x, mean(x))
    updated = [
        ops.Add(ops.Mul(old, momentum), ops.Mul(cast(ops.reshape(own, old.shape), old.dtype), 1 - momentum))
        for old, own in zip(running, (mean(x), mean(ops.Mul(centred, centred))), strict=True)
    ]
    return [_scale_channels(ops.Normalize(axes, epsilon)(x), scale, bias), *updated]


@converts("InstanceNormalization")
def instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return _scale_channels(ops.Normalize(spatial_axes(x), epsilon)(x), scale, bias)


@converts("GroupNormalization")
def group_norm_scaled_by_group(x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    return ops.reshape(_scale_channels(layers.normalized_groups(x, num_groups, epsilon), scale, bias), x.shape)


@converts("GroupNormalization", since=21)
def group_norm(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> Value:
    return _scale_channels(ops.reshape(layers.normalized_groups(x, num_groups, epsilon), x.shape), scale, bias)


def _trailing_axes(x: Value, first: int) -> tuple[int, ...]:
    return tuple(range(ops.normalize_axis(first, x.rank), x.rank))


@converts("LayerNormalization")
def layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> list[Value]:
    axes = _trailing_axes(x, axis)
    scaled = ops.Mul(ops.Normalize(axes, epsilon)(x), scale)
    mean = ops.Reduce("mean", axes)(x)
    statistics = mean, ops.Div(1, _root_mean_square(ops.Sub(x, mean), axes, epsilon))
    return [ops.Add(scaled, bias) if bias else scaled, *(cast(s, element_type(stash_type)) for s in statistics)]


@converts("RMSNormalization")
def rms_norm(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> Value:
    return ops.Mul(cast(ops.Normalize(_trailing_axes(x, axis), epsilon, centres=False)(x), scale.dtype), scale)


def _root_mean_square(x: Value, axes: tuple[int, ...], epsilon: float) -> Value:
    return ops.Sqrt(ops.Add(ops.Reduce("mean", axes)(ops.Mul(x, x)), epsilon))


@converts("LpNormalization")
def lp_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = p_norm(x, p, ops.Reduce("sum", (ops.normalize_axis(axis, x.rank),)))
    return ops.Where(ops.Equal(norm, 0), 0, ops.Div(x, norm))


@converts("LRN")
def local_response_norm(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Value:
    ops.require(size > 0 and x.rank >= 2, f"a window of {size} channels does not fit {x.type}")
    return layers.local_response_norm(x, 1, size, bias, alpha / size, beta)
