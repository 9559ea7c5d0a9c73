"""Activations, spelled in elementwise operators. Fusion turns each into one loop or an epilogue."""

import math

from nnc.ir import Operand, Value
from nnc.ops.elementwise import Abs, Add, Div, Erf, Exp, Expm1, Less, Log1p, Max, Min, Mul, Neg, Sigmoid, Where


def relu(x: Value) -> Value:
    return Max(x, 0)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return Min(Max(x, low), high)


def hard_sigmoid(x: Value, slope: float = 1 / 6, offset: float = 0.5) -> Value:
    return clip(Add(Mul(x, slope), offset), 0, 1)


def hard_swish(x: Value) -> Value:
    return Mul(x, hard_sigmoid(x))


def swish(x: Value) -> Value:
    return Mul(x, Sigmoid(x))


def elu(x: Value, alpha: float = 1.0) -> Value:
    return Where(Less(x, 0), Mul(Expm1(x), alpha), x)


def selu(x: Value, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Value:
    return Mul(elu(x, alpha), scale)


def softsign(x: Value) -> Value:
    return Div(x, Add(Abs(x), 1))


def softplus(x: Value) -> Value:
    """log(1 + exp(x)), in a form that cannot overflow."""
    return Add(relu(x), Log1p(Exp(Neg(Abs(x)))))


def gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:  # (1 + tanh(u)) / 2 == sigmoid(2 * u), in which nothing cancels far below zero.
        return Mul(x, Sigmoid(Mul(Mul(x, 2 * math.sqrt(2 / math.pi)), Add(Mul(Mul(x, x), 0.044715), 1))))
    return Mul(Mul(x, 0.5), Add(Erf(Mul(x, math.sqrt(0.5))), 1))
