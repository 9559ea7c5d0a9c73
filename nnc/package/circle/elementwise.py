"""Elementwise operators: those that Circle has, those that it spells in others, and fused activations."""

import math
from collections.abc import Callable
from functools import reduce

from nnc import ops
from nnc.importers.tflite.schema import circle
from nnc.ir import BOOL, FLOAT32, Node, Op, Value, constant, placeholder
from nnc.package.circle.builtin import Builtin, builtin, builtin_behind
from nnc.passes.matching import Pattern, Var, either_order, is_op, producer, scalar, sole_producer
from nnc.passes.rewrite import rewrite

_ON_NUMBERS: dict[Op, str] = {
    **{op: op.name.upper() for op in (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.FloorMod, ops.Atan2, ops.PRelu)},
    **{op: op.name.upper() for op in (ops.Neg, ops.Abs, ops.Sign, ops.Floor, ops.Ceil, ops.Round, ops.Sqrt, ops.Exp)},
    **{op: op.name.upper() for op in (ops.Log, ops.Tanh, ops.Sin, ops.Cos, ops.Equal, ops.Less, ops.LessEqual)},
    ops.Max: "MAXIMUM",
    ops.Min: "MINIMUM",
    ops.Sigmoid: "LOGISTIC",
    ops.Xor: "BITWISE_XOR",
    ops.Where: "SELECT_V2",
}
_ON_BOOLEANS: dict[Op, str] = {
    ops.And: "LOGICAL_AND",
    ops.Or: "LOGICAL_OR",
    ops.Not: "LOGICAL_NOT",
    ops.Xor: "NOT_EQUAL",
    ops.Equal: "EQUAL",
    ops.Where: "SELECT_V2",
}
_CLAMPS = {(0, 6): "RELU6", (-1, 1): "RELU_N1_TO_1"}
_TAKE_ACTIVATION = ("ADD", "SUB", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D")
_ACTIVATION = "fusedActivationFunction"

# Abramowitz and Stegun's formula 7.1.26, highest power first. Its error is at most 1.5e-7.
_ERF_SLOPE, _ERF_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def _erf(x: Value) -> Value:
    t = ops.Div(1, ops.Add(ops.Mul(ops.Abs(x), _ERF_SLOPE), 1))
    series = reduce(lambda total, c: ops.Mul(ops.Add(total, c), t), _ERF_TERMS[1:], ops.Mul(t, _ERF_TERMS[0]))
    size = ops.Sub(1, ops.Mul(series, ops.Exp(ops.Neg(ops.Mul(x, x)))))
    return ops.Where(ops.Less(x, 0), ops.Neg(size), size)


def _log1p(x: Value) -> Value:
    """Near 0, it adds what rounding 1 + x lost."""
    u = ops.Add(x, 1)
    lost = ops.Div(ops.Sub(x, ops.Sub(u, 1)), u)
    return ops.Add(ops.Log(u), ops.Where(ops.Less(ops.Abs(x), 0.5), lost, 0))


def _sqrt_one_minus_square(x: Value) -> Value:
    return ops.Sqrt(ops.Mul(ops.Sub(1, x), ops.Add(x, 1)))


def _cosh(x: Value) -> Value:
    return ops.Add(ops.Mul(ops.Exp(x), 0.5), ops.Mul(ops.Exp(ops.Neg(x)), 0.5))


_SPELLED: dict[Op, Callable[[Value], Value]] = {
    ops.Erf: _erf,
    ops.Expm1: lambda x: ops.Mul(ops.Tanh(ops.Mul(x, 0.5)), ops.Add(ops.Exp(x), 1)),
    ops.Log1p: _log1p,
    ops.Tan: lambda x: ops.Div(ops.Sin(x), ops.Cos(x)),
    ops.Atan: lambda x: ops.Atan2(x, ops.broadcast_to(constant(1, x.dtype), x.shape)),
    ops.Asin: lambda x: ops.Atan2(x, _sqrt_one_minus_square(x)),
    ops.Acos: lambda x: ops.Atan2(_sqrt_one_minus_square(x), x),
    ops.Cosh: _cosh,
    ops.Sinh: lambda x: ops.Mul(ops.Tanh(x), _cosh(x)),
    ops.Atanh: lambda x: ops.Mul(ops.Sub(_log1p(x), _log1p(ops.Neg(x))), 0.5),
}


@rewrite(ops.Mul, ops.Where, ops.Div)
def recognise_function(node: Node) -> Value | None:
    """What importers spell out, and Circle has whole."""
    functions: dict[str, Callable[[Value], Value]] = {
        "GELU": ops.gelu,
        "ELU": ops.elu,
        "RSQRT": lambda x: ops.Div(1, ops.Sqrt(x)),
    }
    for code, function in functions.items() if node.output.dtype == FLOAT32 else ():
        for found in _pattern(function(placeholder("x", ()))).match(node.output, {}):
            if found["x"].shape == node.output.shape:
                return builtin(code, node.output, found["x"])
    return None


def _pattern(value: Value) -> Pattern:
    if (node := value.producer) is None:
        return Var(value.name)
    return is_op(node.op)(*(_pattern(x) if x.data is None else x.data.item() for x in node.inputs))


@rewrite(*_SPELLED)
def spell_out(node: Node) -> Value | None:
    """The forms are as exact as float32, not as float64."""
    return _SPELLED[node.op](*node.inputs) if node.output.dtype == FLOAT32 else None


@rewrite(ops.TruncMod)
def spell_out_remainder(node: Node) -> Value | None:
    a, b = node.inputs
    if a.dtype.kind != "f":
        return ops.Sub(a, ops.Mul(ops.Div(a, b), b))
    size = ops.FloorMod(ops.Abs(a), ops.Abs(b))
    return ops.Where(ops.Less(a, 0), ops.Neg(size), size)


@rewrite(ops.Max, ops.Min)
def clamp_before_moving(node: Node) -> Value | None:
    """clamp(move(x)) == move(clamp(x)), which brings an activation to its layer."""
    if (found := _bounded(node)) and (move := sole_producer(found[0], ops.Reshape, ops.Transpose)):
        return move.rebuilt(node.rebuilt(move.inputs[0], found[1]))
    return None


@rewrite(ops.Min)
def recognise_clamp(node: Node) -> Value | None:
    if (upper := _bounded(node)) and (inner := producer(upper[0], ops.Max)) and (lower := _bounded(inner)):
        code = next((code for bounds, code in _CLAMPS.items() if bounds == (lower[1], upper[1])), None)
        return builtin(code, node.output, lower[0]) if code else None
    return None


@rewrite(ops.Max)
def recognise_relu(node: Node) -> Value | None:
    found = _bounded(node)
    return builtin("RELU", node.output, found[0]) if found and found[1] == 0 else None


def _bounded(node: Node) -> tuple[Value, float] | None:
    for x, other in either_order(node):
        if (bound := scalar(other)) is not None and x.dtype == FLOAT32 and x.shape == node.output.shape:
            return x, bound
    return None


@rewrite(ops.Function, ops.Select)
def write_function(node: Node) -> Value | None:
    x, last = node.inputs[0], node.inputs[-1]
    slope = scalar(last) if node.op == ops.PRelu and x.dtype == FLOAT32 and x.shape == node.output.shape else None
    if slope is not None and math.isfinite(slope):
        return builtin("LEAKY_RELU", x, x, alpha=slope)
    code = (_ON_BOOLEANS if last.dtype == BOOL else _ON_NUMBERS).get(node.op)
    return builtin(code, node.output, *node.inputs) if code else None


@rewrite(ops.Cast)
def write_cast(node: Node) -> Value:
    return builtin("CAST", node.output, *node.inputs)


@rewrite(Builtin)
def fuse_activation(node: Node) -> Value | None:
    if node.op.kind not in ("RELU", *_CLAMPS.values()):
        return None
    if (found := builtin_behind(node.inputs[0], *_TAKE_ACTIVATION)) is None or _ACTIVATION in dict(found[1].options):
        return None
    layer, op = found
    code = getattr(circle.ActivationFunctionType.ActivationFunctionType, node.op.kind)
    return layer.rebuilt(*layer.inputs, op=op.with_option(_ACTIVATION, code))


RECOGNISING = [recognise_function]
SPELLING = [spell_out, spell_out_remainder, clamp_before_moving]
WRITING = [recognise_relu, write_function, write_cast]
