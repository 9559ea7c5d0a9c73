"""Arithmetic, comparisons, activations and conversions."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.source import Converter
from nnc.importers.tflite.operators.common import ACTIVATIONS, activate, cast, with_rank
from nnc.importers.tflite.tensors import element_type
from nnc.ir import FLOAT32, INT32, Value
from nnc.ops.checks import require_float

_FLOAT64 = np.dtype(np.float64)


def _unary(function: Callable[[Value], Value]) -> Converter:
    return lambda x: function(x)


def _binary(function: Callable[[Value, Value], Value]) -> Converter:
    return lambda a, b: function(a, b)


def _arithmetic(function: ops.Function) -> Converter:
    return lambda a, b, *, fused_activation_function=0: activate(function(a, b), fused_activation_function)


def _square(x: Value) -> Value:
    return ops.Mul(x, x)


def _floor_div(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":  # LiteRT divides in double precision, so that 1 // 0.1 is 9.
        return cast(ops.Floor(ops.Div(cast(a, _FLOAT64), cast(b, _FLOAT64))), a.dtype)
    was_rounded_up = ops.Not(ops.Equal(ops.FloorMod(a, b), ops.TruncMod(a, b)))
    return ops.Sub(ops.Div(a, b), cast(was_rounded_up, a.dtype))


def _right_shift(x: Value, bits: Value) -> Value:
    return ops.ShiftRight(x, ops.clip(bits, 0, 8 * x.dtype.itemsize - 1))


def _leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    require_float(x.type)
    return ops.PRelu(x, alpha)


def _select(condition: Value, if_true: Value, if_false: Value) -> Value:
    """A vector of conditions picks whole rows."""
    return ops.Where(with_rank(condition, if_true.rank), if_true, if_false)


def _cast(x: Value, *, in_data_type: int = 0, out_data_type: int = 0) -> Value:
    return cast(x, element_type(out_data_type))


def _bitcast(x: Value, *, result_type: int) -> Value:
    dtype = element_type(result_type)
    if not (x.dtype.kind in "iu" and dtype.kind in "iu" and x.dtype.itemsize == dtype.itemsize):
        raise Unsupported(f"nnc reinterprets only integers of one width, not {x.dtype} as {dtype}")
    return cast(x, dtype)


def _dequantize(x: Value) -> Value:
    """Only float16 gets here, and it was widened as it was read."""
    ops.require(x.dtype == FLOAT32, f"its input {x.type} has no scale")
    return x


def _fake_quant(
    x: Value, *, min: float = 0.0, max: float = 0.0, num_bits: int = 0, narrow_range: bool = False
) -> Value:
    """Rounds to a grid over [min, max], moved so that 0 lies on it."""
    require_float(x.type)
    ops.require(2 <= num_bits <= 16 and -np.inf < min < max < np.inf, f"{num_bits} bits cannot cover [{min}, {max}]")
    first, last = int(narrow_range), 2**num_bits - 1
    step = (np.float32(max) - np.float32(min)) / np.float32(last - first)
    zero = np.floor(np.clip(first - np.float32(min) / step, first, last) + np.float32(0.5))
    low, high = (first - zero) * step, (last - zero) * step
    level = ops.Floor(ops.Add(ops.Mul(ops.Sub(ops.clip(x, low, high), low), 1 / step), 0.5))
    return ops.Add(ops.Mul(level, step), low)


def _bucketize(x: Value, *, boundaries: tuple[float, ...] | None = None) -> Value:
    """How many of the sorted boundaries are not above each element."""
    edges = np.array(boundaries or (), x.dtype if x.dtype.kind == "f" else FLOAT32)
    passed = ops.Not(ops.Less(cast(ops.unsqueeze(x, [-1]), edges.dtype), edges))
    return ops.squeeze(ops.Reduce("sum", (x.rank,))(cast(passed, INT32)), [-1])


CONVERTERS: dict[str, Converter] = {
    "ADD": _arithmetic(ops.Add),
    "SUB": _arithmetic(ops.Sub),
    "MUL": _arithmetic(ops.Mul),
    "DIV": _arithmetic(ops.Div),
    "ADD_N": lambda first, *others: reduce(ops.Add, others, first),
    "ATAN2": _binary(ops.Atan2),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _binary(ops.FloorMod),
    "MAXIMUM": _binary(ops.Max),
    "MINIMUM": _binary(ops.Min),
    "POW": _binary(ops.Pow),
    "SQUARED_DIFFERENCE": lambda a, b: _square(ops.Sub(a, b)),
    "ABS": _unary(ops.Abs),
    "CEIL": _unary(ops.Ceil),
    "COS": _unary(ops.Cos),
    "EXP": _unary(ops.Exp),
    "FLOOR": _unary(ops.Floor),
    "LOG": _unary(ops.Log),
    "NEG": _unary(ops.Neg),
    "ROUND": _unary(ops.Round),
    "RSQRT": lambda x: ops.Div(1, ops.Sqrt(x)),
    "SIGN": _unary(ops.Sign),
    "SIN": _unary(ops.Sin),
    "SQRT": _unary(ops.Sqrt),
    "SQUARE": _square,
    **{kind: _unary(activation) for kind, activation in ACTIVATIONS.items()},
    "ELU": _unary(ops.elu),
    "GELU": lambda x, *, approximate=False: ops.gelu(x, approximate),
    "HARD_SWISH": ops.hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "LOGISTIC": _unary(ops.Sigmoid),
    "PRELU": _binary(ops.PRelu),
    "RELU_0_TO_1": lambda x: ops.clip(x, 0, 1),
    "TANH": _unary(ops.Tanh),
    "EQUAL": _binary(ops.Equal),
    "NOT_EQUAL": lambda a, b: ops.Not(ops.Equal(a, b)),
    "LESS": _binary(ops.Less),
    "LESS_EQUAL": _binary(ops.LessEqual),
    "GREATER": lambda a, b: ops.Less(b, a),
    "GREATER_EQUAL": lambda a, b: ops.LessEqual(b, a),
    "LOGICAL_AND": _binary(ops.And),
    "LOGICAL_NOT": _unary(ops.Not),
    "LOGICAL_OR": _binary(ops.Or),
    "BITWISE_XOR": _binary(ops.Xor),
    "RIGHT_SHIFT": _right_shift,
    "SELECT": _select,
    "SELECT_V2": lambda condition, if_true, if_false: ops.Where(condition, if_true, if_false),
    "BITCAST": _bitcast,
    "BUCKETIZE": _bucketize,
    "CAST": _cast,
    "DENSIFY": lambda x: x,  # Sparse weights are expanded as they are read.
    "DEQUANTIZE": _dequantize,
    "FAKE_QUANT": _fake_quant,
    "STABLEHLO_COMPOSITE": lambda *results: results,  # Its decomposition is written out as the file is read.
}
