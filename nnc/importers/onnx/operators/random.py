"""Operators whose result is random."""

import logging

from onnx import TensorProto

from nnc import ops
from nnc.importers import random
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import Ints, converts, scalar
from nnc.importers.onnx.tensors import element_type
from nnc.importers.operands import cast
from nnc.ir import DType, Value, constant

_log = logging.getLogger(__name__)


@converts("RandomUniform")
def uniform(
    *, shape: Ints, dtype: int = TensorProto.FLOAT, low: float = 0, high: float = 1, seed: float | None = None
) -> Value:
    return random.uniform(shape, element_type(dtype), seed, low, high)


@converts("RandomUniformLike")
def uniform_like(
    x: Value, *, dtype: int | None = None, low: float = 0, high: float = 1, seed: float | None = None
) -> Value:
    return random.uniform(x.shape, _type_like(x, dtype), seed, low, high)


@converts("RandomNormal")
def normal(
    *, shape: Ints, dtype: int = TensorProto.FLOAT, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Value:
    return random.normal(shape, element_type(dtype), seed, mean, scale)


@converts("RandomNormalLike")
def normal_like(
    x: Value, *, dtype: int | None = None, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Value:
    return random.normal(x.shape, _type_like(x, dtype), seed, mean, scale)


@converts("Bernoulli")
def bernoulli(x: Value, *, dtype: int | None = None, seed: float | None = None) -> Value:
    return cast(random.bernoulli(x, x.shape, seed), _type_like(x, dtype))


@converts("Multinomial")
def multinomial(x: Value, *, dtype: int = TensorProto.INT32, sample_size: int = 1, seed: float | None = None) -> Value:
    return random.multinomial(x, sample_size, element_type(dtype), seed)


@converts("Dropout")
def dropout(
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    layer: NodeLayer,
    ratio: float = 0.5,
    is_test: int = 0,
    seed: int | None = None,
) -> list[Value]:
    """Only the operand `training` turns it on. Runtimes ignore the attributes of the early opsets."""
    rate = constant(0.5, x.dtype) if rate is None else cast(scalar(rate, "ratio"), x.dtype)
    if training is None or any(each.data is not None and not each.data.any() for each in (rate, training)):
        return [x, ops.broadcast_to(constant(True), x.shape)]
    ops.require(rate.data is None or bool(0 <= rate.data < 1), f"its ratio {rate.data} must be from 0 to below 1")
    if training.data is not None:
        _log.warning(
            "layer %r drops elements at random; for inference, export the model in evaluation mode", layer.name
        )
    kept = ops.Sub(1, ops.Where(scalar(training, "training mode"), rate, 0))
    mask = random.bernoulli(kept, x.shape, seed)
    return [ops.Mul(ops.Mul(x, cast(mask, x.dtype)), ops.Div(1, kept)), mask]


def _type_like(x: Value, dtype: int | None) -> DType:
    return x.dtype if dtype is None else element_type(dtype)
