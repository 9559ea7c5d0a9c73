"""Arithmetic, comparisons, activations and conversions."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from nnc import ops
from nnc.importers.operands import cast
from nnc.importers.source import Converter, binary, unary
from nnc.importers.tf_common import elementwise
from nnc.importers.tf_common.fake_quant import fake_quant, fake_quant_by_operands
from nnc.ir import Value

_UNARY: dict[str, Callable[[Value], Value]] = {
    **{f.kind: f for f in (ops.Abs, ops.Ceil, ops.Erf, ops.Exp, ops.Floor, ops.Log, ops.Neg, ops.Sign, ops.Sqrt)},
    **{f.kind: f for f in (ops.Cos, ops.Sin, ops.Tan, ops.Cosh, ops.Sinh, ops.Tanh, ops.Sigmoid)},
    **{f.kind: f for f in (ops.Acos, ops.Asin, ops.Atan, ops.Acosh, ops.Asinh, ops.Atanh)},
    "Erfc": lambda x: ops.Sub(1, ops.Erf(x)),
    "Expm1": ops.Expm1,
    "Log1p": ops.Log1p,
    "Inv": lambda x: ops.Div(1, x),
    "Reciprocal": lambda x: ops.Div(1, x),
    "Rint": ops.Round,
    "Round": lambda x: ops.Round(x) if x.dtype.kind == "f" else x,
    "Rsqrt": lambda x: ops.Div(1, ops.Sqrt(x)),
    "Square": elementwise.square,
    "Elu": ops.elu,
    "Relu": ops.relu,
    "Relu6": lambda x: ops.clip(x, 0, 6),
    "Selu": ops.selu,
    "Softplus": ops.softplus,
    "Softsign": ops.softsign,
    "Invert": ops.Not,
    "IsFinite": lambda x: ops.Less(ops.Abs(x), math.inf),
    "IsInf": lambda x: ops.Equal(ops.Abs(x), math.inf),
    "IsNan": lambda x: ops.Not(ops.Equal(x, x)),
    "LogicalNot": ops.Not,
}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    **{f.kind: f for f in (ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Pow, ops.FloorMod, ops.Less, ops.LessEqual)},
    "AddV2": ops.Add,
    "Atan2": ops.Atan2,
    "DivNoNan": lambda a, b: ops.Where(ops.Equal(b, 0), 0, ops.Div(a, b)),
    "FloorDiv": lambda a, b: ops.Floor(ops.Div(a, b)) if a.dtype.kind == "f" else elementwise.floor_div(a, b),
    "Maximum": ops.Max,
    "Minimum": ops.Min,
    "Mod": ops.TruncMod,
    "MulNoNan": lambda a, b: ops.Where(ops.Equal(b, 0), 0, ops.Mul(a, b)),
    "RealDiv": ops.Div,
    "SquaredDifference": lambda a, b: elementwise.square(ops.Sub(a, b)),
    "Xdivy": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Div(a, b)),
    "Xlog1py": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Mul(a, ops.Log1p(b))),
    "Xlogy": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Mul(a, ops.Log(b))),
    "TruncateDiv": lambda a, b: _truncated(ops.Div(a, b)),
    "TruncateMod": ops.TruncMod,
    "Equal": ops.Equal,
    "Greater": lambda a, b: ops.Less(b, a),
    "GreaterEqual": lambda a, b: ops.LessEqual(b, a),
    "NotEqual": lambda a, b: ops.Not(ops.Equal(a, b)),
    "BitwiseAnd": ops.And,
    "BitwiseOr": ops.Or,
    "BitwiseXor": ops.Xor,
    "LogicalAnd": ops.And,
    "LogicalOr": ops.Or,
    "LeftShift": lambda x, bits: ops.ShiftLeft(x, ops.clip(bits, 0, 8 * x.dtype.itemsize - 1)),
    "RightShift": elementwise.right_shift,
}


def _truncated(x: Value) -> Value:
    return ops.Where(ops.Less(x, 0), ops.Ceil(x), ops.Floor(x)) if x.dtype.kind == "f" else x


def _equality(compare: Callable[[Value, Value], Value]) -> Converter:
    """Shapes that do not broadcast are refused, whether or not TensorFlow would let them pass as unequal."""
    return lambda a, b, *, incompatible_shape_error: compare(a, b)


CONVERTERS: dict[str, Converter] = {
    **{op: unary(function) for op, function in _UNARY.items()},
    **{op: binary(function) for op, function in _BINARY.items()},
    **{op: _equality(_BINARY[op]) for op in ("Equal", "NotEqual")},
    "AddN": lambda *terms: reduce(ops.Add, terms),
    "Bucketize": elementwise.bucketize,
    "Cast": lambda x, *, DstT: cast(x, np.dtype(DstT)),
    "ClipByValue": ops.clip,
    "FakeQuantWithMinMaxArgs": fake_quant,
    "FakeQuantWithMinMaxVars": fake_quant_by_operands,
    "FakeQuantWithMinMaxVarsPerChannel": fake_quant_by_operands,
    "LeakyRelu": lambda x, *, alpha: ops.PRelu(x, alpha),
    "Select": elementwise.select,
    "SelectV2": lambda condition, if_true, if_false: ops.Where(condition, if_true, if_false),
}
