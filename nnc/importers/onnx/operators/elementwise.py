"""Arithmetic, logic, conversions and activations."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from onnx import TensorProto

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import choose, converts, floating, scalar
from nnc.importers.onnx.tensors import element_type, narrow_bits
from nnc.importers.operands import cast
from nnc.importers.source import binary, unary
from nnc.ir import BOOL, FLOAT16, FLOAT32, INT32, INT64, Value, constant, fixed


def _power(base: Value, exponent: Value) -> Value:
    """The exponent may be of any type; the result is of the base's."""
    if base.dtype.kind == "f" or base.dtype == exponent.dtype:
        return ops.Pow(base, cast(exponent, base.dtype))
    wide = floating(base) if exponent.dtype.kind == "f" else cast(base, INT64)
    power = cast(ops.Pow(wide, cast(exponent, wide.dtype)), base.dtype)
    if exponent.dtype.kind != "f" or (exponent.data is not None and not (exponent.data < 0).any()):
        return power
    # Zero to a negative power divides by zero, which floats let pass.
    return ops.Div(power, cast(ops.Not(ops.And(ops.Equal(base, 0), ops.Less(exponent, 0))), base.dtype))


_UNARY: dict[str, Callable[[Value], Value]] = {
    **{op.kind: op for op in (ops.Abs, ops.Neg, ops.Sign, ops.Floor, ops.Ceil, ops.Round, ops.Sqrt, ops.Erf)},
    **{op.kind: op for op in (ops.Exp, ops.Log, ops.Sigmoid, ops.Sin, ops.Cos, ops.Tan, ops.Sinh, ops.Cosh, ops.Tanh)},
    **{op.kind: op for op in (ops.Asin, ops.Acos, ops.Atan, ops.Asinh, ops.Acosh, ops.Atanh)},
    "Expm1": ops.Expm1,
    "Log1p": ops.Log1p,
    "Not": ops.Not,
    "BitwiseNot": ops.Not,
    "Reciprocal": lambda x: ops.Div(1, x),
    "IsNaN": lambda x: ops.Not(ops.Equal(x, x)),
    "Relu": ops.relu,
    "HardSwish": ops.hard_swish,
    "Softplus": ops.softplus,
}

_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    **{op.kind: op for op in (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Equal, ops.Less)},
    "Pow": _power,
    "And": ops.And,
    "Or": ops.Or,
    "Xor": ops.Xor,
    "BitwiseAnd": ops.And,
    "BitwiseOr": ops.Or,
    "BitwiseXor": ops.Xor,
    "LessOrEqual": ops.LessEqual,
    "Greater": lambda a, b: ops.Less(b, a),
    "GreaterOrEqual": lambda a, b: ops.LessEqual(b, a),
}


def _register_binary(name: str, function: Callable[[Value, Value], Value]) -> None:
    @converts(name)
    def aligned_at_axis(a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
        if broadcast and axis is not None:
            b = ops.reshape(b, (*b.shape, *[1] * (a.rank - ops.normalize_axis(axis, a.rank) - b.rank)))
        return function(a, b)

    converts(name, since=7)(binary(function))


for _name, _unary in _UNARY.items():
    converts(_name)(unary(_unary))
for _name, _binary in _BINARY.items():
    _register_binary(_name, _binary)

converts("Sum")(lambda *terms: reduce(ops.Add, terms))
converts("Max")(lambda *terms: reduce(ops.Max, terms))
converts("Min")(lambda *terms: reduce(ops.Min, terms))
converts("Mean")(lambda *terms: ops.Div(reduce(ops.Add, terms), len(terms)))
converts("Where")(lambda condition, if_true, if_false: ops.Where(condition, if_true, if_false))


@converts("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    return (ops.TruncMod if fmod else ops.FloorMod)(a, b)


@converts("BitShift")
def bit_shift(x: Value, count: Value, *, direction: str) -> Value:
    return choose("direction", direction, {"LEFT": ops.ShiftLeft, "RIGHT": ops.ShiftRight})(x, count)


@converts("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    ops.require(x.dtype.kind == "f", f"expected a floating-point tensor, not {x.type}")
    if detect_negative and detect_positive:
        return ops.Equal(ops.Abs(x), np.inf)
    if detect_negative or detect_positive:
        return ops.Equal(x, np.inf if detect_positive else -np.inf)
    return ops.broadcast_to(constant(False, BOOL), x.shape)


# `saturate` and `round_mode` concern only 8-bit floats, which `element_type` refuses.
@converts("Cast")
def convert(x: Value, *, to: int | str, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, element_type(TensorProto.DataType.Value(to) if isinstance(to, str) else to))


@converts("CastLike")
def convert_like(x: Value, target: Value, *, layer: NodeLayer, saturate: int = 1, round_mode: str = "up") -> Value:
    if bits := narrow_bits(target.dtype):
        raise Unsupported(f"it casts to integers of {bits} bits, which nnc takes only as weights")
    was_widened = target.dtype.kind == "f" and layer.scope.declaration(layer.inputs[1]).dtype == FLOAT16
    return cast(x, FLOAT16 if was_widened else target.dtype)


@converts("Clip")
def clip_to_attributes(x: Value, *, min: float | None = None, max: float | None = None) -> Value:
    return clip(x, *(None if bound is None else constant(bound, x.dtype) for bound in (min, max)))


@converts("Clip", since=11)
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = x if low is None else ops.Max(x, scalar(low, "minimum"))
    return x if high is None else ops.Min(x, scalar(high, "maximum"))


@converts("PRelu")
def prelu_by_channel(x: Value, slope: Value) -> Value:
    by_channel = slope.rank == 1 and slope.shape == tuple(map(fixed, x.shape[1:2]))
    return prelu(x, ops.unsqueeze(slope, range(1, x.rank - 1)) if by_channel else slope)


@converts("PRelu", since=7)
def prelu(x: Value, slope: Value) -> Value:
    return ops.PRelu(x, slope)


@converts("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.PRelu(x, alpha)


@converts("Shrink")
def shrink(x: Value, *, lambd: float = 0.5, bias: float = 0.0) -> Value:
    """Integers are compared and shifted as floats. The result loses its fraction, and wraps as in ONNX Runtime."""
    is_narrow = x.dtype.itemsize < 4
    real = cast(x, FLOAT32) if is_narrow else floating(x)
    above = ops.Where(ops.Less(lambd, real), ops.Sub(real, bias), 0)
    result = ops.Where(ops.Less(real, -lambd), ops.Add(real, bias), above)
    if x.dtype.kind != "f" and x.dtype != np.uint64:
        result = cast(result, INT32 if is_narrow else INT64)
    return cast(result, x.dtype)


@converts("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return ops.hard_sigmoid(x, alpha, beta)


@converts("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return ops.elu(x, alpha)


@converts("Selu")
def selu(x: Value, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    return ops.selu(x, alpha, gamma)


@converts("Gelu")
def gelu(x: Value, *, approximate: str = "none") -> Value:
    return ops.gelu(x, choose("approximation", approximate, {"none": False, "tanh": True}))
