"""Arithmetic, comparisons, activations and conversions."""

from functools import reduce

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast
from nnc.importers.source import Converter, binary, unary
from nnc.importers.tf_common import elementwise
from nnc.importers.tf_common.fake_quant import fake_quant
from nnc.importers.tflite.operators.common import ACTIVATIONS, activate
from nnc.importers.tflite.tensors import element_type
from nnc.ir import FLOAT32, Value
from nnc.ops.checks import require_float


def _arithmetic(function: ops.Function) -> Converter:
    return lambda a, b, *, fused_activation_function=0: activate(function(a, b), fused_activation_function)


def _leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    require_float(x.type)
    return ops.PRelu(x, alpha)


def _cast(x: Value, *, in_data_type: int = 0, out_data_type: int = 0) -> Value:
    return cast(x, element_type(out_data_type))


def _bitcast(x: Value, *, result_type: int) -> Value:
    dtype = element_type(result_type)
    if not (x.dtype.kind in "iu" and dtype.kind in "iu" and x.dtype.itemsize == dtype.itemsize):
        raise Unsupported(f"nnc reinterprets only integers of one width, not {x.dtype} as {dtype}")
    return cast(x, dtype)


def _convert_quantization(x: Value) -> Value:
    """Its operand was made real as it was read, and its result takes the type that the file gives it."""
    ops.require(x.dtype == FLOAT32, f"its input {x.type} has no scale")
    return x


CONVERTERS: dict[str, Converter] = {
    "ADD": _arithmetic(ops.Add),
    "SUB": _arithmetic(ops.Sub),
    "MUL": _arithmetic(ops.Mul),
    "DIV": _arithmetic(ops.Div),
    "ADD_N": lambda first, *others: reduce(ops.Add, others, first),
    "ATAN2": binary(ops.Atan2),
    "FLOOR_DIV": elementwise.floor_div,
    "FLOOR_MOD": binary(ops.FloorMod),
    "MAXIMUM": binary(ops.Max),
    "MINIMUM": binary(ops.Min),
    "POW": binary(ops.Pow),
    "SQUARED_DIFFERENCE": lambda a, b: elementwise.square(ops.Sub(a, b)),
    "ABS": unary(ops.Abs),
    "CEIL": unary(ops.Ceil),
    "COS": unary(ops.Cos),
    "EXP": unary(ops.Exp),
    "FLOOR": unary(ops.Floor),
    "LOG": unary(ops.Log),
    "NEG": unary(ops.Neg),
    "ROUND": unary(ops.Round),
    "RSQRT": lambda x: ops.Div(1, ops.Sqrt(x)),
    "SIGN": unary(ops.Sign),
    "SIN": unary(ops.Sin),
    "SQRT": unary(ops.Sqrt),
    "SQUARE": elementwise.square,
    **{kind: unary(activation) for kind, activation in ACTIVATIONS.items()},
    "ELU": unary(ops.elu),
    "GELU": lambda x, *, approximate=False: ops.gelu(x, approximate),
    "HARD_SWISH": ops.hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "LOGISTIC": unary(ops.Sigmoid),
    "PRELU": binary(ops.PRelu),
    "RELU_0_TO_1": lambda x: ops.clip(x, 0, 1),
    "TANH": unary(ops.Tanh),
    "EQUAL": binary(ops.Equal),
    "NOT_EQUAL": lambda a, b: ops.Not(ops.Equal(a, b)),
    "LESS": binary(ops.Less),
    "LESS_EQUAL": binary(ops.LessEqual),
    "GREATER": lambda a, b: ops.Less(b, a),
    "GREATER_EQUAL": lambda a, b: ops.LessEqual(b, a),
    "LOGICAL_AND": binary(ops.And),
    "LOGICAL_NOT": unary(ops.Not),
    "LOGICAL_OR": binary(ops.Or),
    "BITWISE_XOR": binary(ops.Xor),
    "RIGHT_SHIFT": elementwise.right_shift,
    "SELECT": elementwise.select,
    "SELECT_V2": lambda condition, if_true, if_false: ops.Where(condition, if_true, if_false),
    "BITCAST": _bitcast,
    "BUCKETIZE": elementwise.bucketize,
    "CAST": _cast,
    "DENSIFY": lambda x: x,  # Sparse weights are expanded as they are read.
    "DEQUANTIZE": _convert_quantization,
    "QUANTIZE": _convert_quantization,
    "FAKE_QUANT": fake_quant,
    "STABLEHLO_COMPOSITE": lambda *results: results,  # Its decomposition is written out as the file is read.
}
