"""Arithmetic, comparisons, activations and conversions."""

import math
from collections.abc import Callable

import numpy as np

from nnc import ops
from nnc.importers.operands import cast
from nnc.importers.source import Converter, binary, unary
from nnc.importers.tf_common import arithmetic
from nnc.importers.tf_common.arithmetic import fake_quant_by_operands
from nnc.ir import Value

_UNARY: dict[str, Callable[[Value], Value]] = {
    **{f.kind: f for f in (ops.Erf, ops.Expm1, ops.Tan, ops.Cosh, ops.Sinh)},
    **{f.kind: f for f in (ops.Acos, ops.Asin, ops.Atan, ops.Acosh, ops.Asinh, ops.Atanh)},
    "Erfc": lambda x: ops.Sub(1, ops.Erf(x)),
    "Log1p": ops.Log1p,
    "Inv": lambda x: ops.Div(1, x),
    "Reciprocal": lambda x: ops.Div(1, x),
    "Rint": ops.Round,
    "Round": lambda x: ops.Round(x) if x.dtype.kind == "f" else x,
    "Relu": ops.relu,
    "Relu6": lambda x: ops.clip(x, 0, 6),
    "Selu": ops.selu,
    "Softplus": ops.softplus,
    "Softsign": ops.softsign,
    "Invert": ops.Not,
    "IsFinite": lambda x: ops.Less(ops.Abs(x), math.inf),
    "IsInf": lambda x: ops.Equal(ops.Abs(x), math.inf),
    "IsNan": lambda x: ops.Not(ops.Equal(x, x)),
}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    **{f.kind: f for f in (ops.Add, ops.Sub, ops.Mul, ops.Div)},
    "AddV2": ops.Add,
    "DivNoNan": lambda a, b: ops.Where(ops.Equal(b, 0), 0, ops.Div(a, b)),
    "FloorDiv": lambda a, b: ops.Floor(ops.Div(a, b)) if a.dtype.kind == "f" else arithmetic.floor_div(a, b),
    "Mod": ops.TruncMod,
    "MulNoNan": lambda a, b: ops.Where(ops.Equal(b, 0), 0, ops.Mul(a, b)),
    "RealDiv": ops.Div,
    "Xdivy": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Div(a, b)),
    "Xlog1py": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Mul(a, ops.Log1p(b))),
    "Xlogy": lambda a, b: ops.Where(ops.Equal(a, 0), 0, ops.Mul(a, ops.Log(b))),
    "TruncateDiv": lambda a, b: _truncated(ops.Div(a, b)),
    "TruncateMod": ops.TruncMod,
    "BitwiseAnd": ops.And,
    "BitwiseOr": ops.Or,
    "LeftShift": lambda x, bits: ops.ShiftLeft(x, ops.clip(bits, 0, 8 * x.dtype.itemsize - 1)),
}


def _truncated(x: Value) -> Value:
    return ops.Where(ops.Less(x, 0), ops.Ceil(x), ops.Floor(x)) if x.dtype.kind == "f" else x


CONVERTERS: dict[str, Converter] = {
    **{op: unary(function) for op, function in _UNARY.items()},
    **{op: binary(function) for op, function in _BINARY.items()},
    "Cast": lambda x, *, DstT: cast(x, np.dtype(DstT)),
    "ClipByValue": ops.clip,
    "FakeQuantWithMinMaxVars": fake_quant_by_operands,
    "FakeQuantWithMinMaxVarsPerChannel": fake_quant_by_operands,
    "LeakyRelu": lambda x, *, alpha: ops.PRelu(x, alpha),
}
