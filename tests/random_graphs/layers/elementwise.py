"""Arithmetic, activations, comparisons and casts, on every type."""

import numpy as np
from onnx import helper

from tests.random_graphs.builder import require
from tests.random_graphs.data import WHOLE

INTEGERS = (np.int32, np.int64, np.int8, np.uint8, np.int16, np.uint16, np.uint32, np.uint64)
# Runtimes approximate these to a few roundings of 1.0, however small the result.
SMOOTH = {"rounding": 4, "floor": 1}
FOLDED_ROUNDING = 4  # A shift may become the bias that a long sum starts from.
_ACTIVATIONS = ("Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish")


def relu(b, x):
    low, high = b.pick((0, 6), (-1, 1), (None, 0.5), (-0.25, None))
    bounds = [None if bound is None else x.dtype.type(bound) for bound in (low, high)]
    return b.apply("Clip", x, *bounds) if b.one_in(3) else b.apply("Relu", x)


def activation(b, x):
    return b.pick(
        lambda: relu(b, x),
        lambda: relu(b, x),
        lambda: b.apply(b.pick(*_ACTIVATIONS), x, **SMOOTH),
        lambda: b.apply("Mul", x, b.apply("Sigmoid", x, **SMOOTH), rounding=1),
        lambda: b.apply("Gelu", x, approximate=b.pick("none", "tanh"), **SMOOTH),
        lambda: b.apply("LeakyRelu", x, alpha=b.pick(0.1, -0.5, 2.0), rounding=1),
        lambda: b.apply("PRelu", x, b.array(b.pick(x.shape[-1:], (*x.shape[1:2], *[1] * (x.rank - 2)))), rounding=1),
    )()


def positive(b, x):
    return b.apply("Add", b.apply("Abs", x), x.dtype.type(0.5), rounding=1)


def function(b, x):
    return b.pick(
        lambda: b.apply(b.pick("Neg", "Abs"), x),
        lambda: b.apply(b.pick("Exp", "Erf", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh"), x, **SMOOTH),
        lambda: b.apply(b.pick("Sqrt", "Log", "Reciprocal"), positive(b, x), **SMOOTH),
        lambda: b.apply("Pow", x, x.dtype.type(b.pick(2, 3, 1)), rounding=3),
        lambda: b.apply("Pow", positive(b, x), x.dtype.type(b.pick(0.5, -1, -0.5, 1.7)), rounding=4),
    )()


def affine(b, x):
    """With a constant, which the passes like to fold. It may be neutral, or repeat itself."""
    shape = b.broadcast_shape(x)
    operand = b.array(shape, x.dtype)
    operand += np.copysign(1 if b.data == WHOLE and not b.one_in(4) else 0.5, operand)
    operand = np.full(shape, b.pick(1, 0, -1, 2), x.dtype) if b.one_in(5) else operand
    operator = b.pick("Add", "Mul", "Sub", "Div")
    operands = (operand, x) if operator != "Div" and b.one_in(3) else (x, operand)
    return b.apply(operator, *operands, rounding=FOLDED_ROUNDING)


def arithmetic(b, x):
    other = x if b.one_in(10) else b.partner(x)
    return b.pick(
        lambda: b.apply(b.pick("Add", "Add", "Mul", "Sub"), *b.shuffled([x, other]), rounding=1),
        lambda: b.apply(b.pick("Add", "Mul"), x, other, rounding=1),
        lambda: b.apply(b.pick("Max", "Min"), x, other, *[b.partner(x) for _ in range(b.pick(0, 0, 1))]),
        lambda: b.apply("Sum", x, other, b.partner(x), rounding=2, sums=1),
        lambda: b.apply("Div", x, positive(b, other), rounding=2),
    )()


def step(b, x):
    return b.apply(b.pick("Floor", "Ceil", "Round", "Sign"), x, jumps=True)


def compare(b, x):
    operator = b.pick("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal")
    return b.apply(operator, x, b.partner(x), jumps=True)


def select(b, x):
    condition = b.partner(x, np.dtype(bool)) if b.one_in(3) else compare(b, x)
    return b.apply("Where", condition, *b.shuffled([x, b.partner(x)]))


def cast(b, x, dtype=None):
    dtype = np.dtype(dtype or b.pick(np.float32, np.float32, np.float64, np.float16, bool, *INTEGERS))
    to = helper.np_dtype_to_tensor_dtype(dtype)
    if x.dtype.kind != "f" or (dtype.kind == "f" and dtype.itemsize >= x.dtype.itemsize):
        return b.apply("Cast", x, to=to)
    if dtype == np.float32:
        return b.apply("Cast", x, to=to, rounding=1)
    if dtype.kind == "b":
        require(x.is_exact)
    elif dtype.kind != "f":  # ONNX leaves the rest undefined.
        limits = np.iinfo(dtype)
        require(x.size and all(((limits.min <= each.value) & (each.value < limits.max)).all() for each in x.runs))
    return b.apply("Cast", x, to=to, jumps=True)


def to_float(b, x):
    return cast(b, x, np.float32)


def integer_arithmetic(b, x):
    def divisor():
        array = b.array(b.broadcast_shape(x), x.dtype)
        return b.pick(b.constant, b.input)(np.where(np.abs(array.astype(float)) < 2, x.dtype.type(4), array))

    def counts():
        return np.asarray(b.rng.integers(8, size=b.broadcast_shape(x)), x.dtype)

    return b.pick(
        lambda: b.apply(b.pick("Add", "Sub", "Mul", "Max", "Min"), *b.shuffled([x, b.partner(x)])),
        lambda: b.apply(b.pick("Add", "Sub", "Mul"), x, x.dtype.type(b.pick(0, 1, 3))),
        lambda: b.apply(b.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, b.partner(x)),
        lambda: b.apply(b.pick("Abs", "Neg", "Sign", "BitwiseNot"), x),
        lambda: b.apply("Div", x, divisor()),
        lambda: b.apply("Mod", x, divisor(), fmod=b.pick(0, 1)),
        lambda: b.apply("BitShift", x, counts(), direction=b.pick("LEFT", "RIGHT")),
        lambda: b.apply("Clip", x, x.dtype.type(1), x.dtype.type(b.pick(5, 100))),
    )()


def logic(b, x):
    return b.pick(
        lambda: b.apply(b.pick("And", "Or", "Xor", "Equal"), x, b.partner(x)),
        lambda: b.apply("Not", x),
        lambda: b.apply("Where", x, *(b.partner(x, np.dtype(np.float32)) for _ in range(2))),
    )()
