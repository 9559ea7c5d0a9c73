"""Arithmetic, comparisons, activations and reductions."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Literal

import numpy as np
import numpy.typing as npt

from nnc import ops
from nnc.importers import layers
from nnc.importers.operands import cast, integer, integers, known, require_rank, with_rank
from nnc.importers.source import Converter, binary, unary
from nnc.ir import FLOAT32, INT32, INT64, DType, Value, maximum
from nnc.ops.checks import require_float

_FLOAT64 = np.dtype(np.float64)


def _square(x: Value) -> Value:
    return ops.Mul(x, x)


def floor_div(a: Value, b: Value) -> Value:
    if a.dtype.kind == "f":  # LiteRT divides in double precision, so that 1 // 0.1 is 9.
        return cast(ops.Floor(ops.Div(cast(a, _FLOAT64), cast(b, _FLOAT64))), a.dtype)
    was_rounded_up = ops.Not(ops.Equal(ops.FloorMod(a, b), ops.TruncMod(a, b)))
    return ops.Sub(ops.Div(a, b), cast(was_rounded_up, a.dtype))


def _select(condition: Value, if_true: Value, if_false: Value) -> Value:
    """A vector of conditions picks whole rows."""
    return ops.Where(with_rank(condition, if_true.rank), if_true, if_false)


def _bucketize(x: Value, *, boundaries: tuple[float, ...] | None = None) -> Value:
    """How many of the sorted boundaries are not above each element."""
    edges = np.array(boundaries or (), x.dtype if x.dtype.kind == "f" else FLOAT32)
    passed = ops.Not(ops.Less(cast(ops.unsqueeze(x, [-1]), edges.dtype), edges))
    return ops.squeeze(ops.Reduce("sum", (x.rank,))(cast(passed, INT32)), [-1])


def fake_quant(
    x: Value, *, min: npt.ArrayLike = 0.0, max: npt.ArrayLike = 0.0, num_bits: int = 0, narrow_range: bool = False
) -> Value:
    """Rounds to a grid over [min, max], moved so that 0 lies on it. Each end may be a vector along the last axis."""
    require_float(x.type)
    lowest, highest = np.asarray(min, FLOAT32), np.asarray(max, FLOAT32)
    covers = 2 <= num_bits <= 16 and bool(np.all((-np.inf < lowest) & (lowest < highest) & (highest < np.inf)))
    ops.require(covers, f"{num_bits} bits cannot cover [{min!s}, {max!s}]")
    first, last = int(narrow_range), 2**num_bits - 1
    step = (highest - lowest) / np.float32(last - first)
    zero = np.floor(np.clip(first - lowest / step, first, last) + np.float32(0.5))
    low, high = (first - zero) * step, (last - zero) * step
    level = ops.Floor(ops.Add(ops.Mul(ops.Sub(ops.clip(x, low, high), low), 1 / step), 0.5))
    return ops.Add(ops.Mul(level, step), low)


def fake_quant_by_operands(x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool) -> Value:
    return fake_quant(
        x, min=known(low, "range"), max=known(high, "range"), num_bits=num_bits, narrow_range=narrow_range
    )


def reducer(reduction: ops.Reduction) -> Callable[..., Value]:
    def convert(x: Value, axes: Value, *, keep_dims: bool = False) -> Value:
        given = integers(axes, "axes")
        if not given or x.rank == 0:
            return x
        reduced = tuple({ops.normalize_axis(axis, x.rank) for axis in given})
        if reduction == "mean" and x.dtype.kind != "f":
            total = ops.Reduce("sum", reduced)(cast(x, INT64))
            result = cast(ops.Div(total, maximum(prod(x.shape[axis] for axis in reduced), 1)), x.dtype)
        else:
            result = ops.Reduce(reduction, reduced)(x)
        return result if keep_dims else ops.squeeze(result, reduced)

    return convert


def _cumsum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return layers.cumulative(x, integer(axis, "axis"), ops.Add, 0, exclusive, reverse)


def cumprod(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return layers.cumulative(x, integer(axis, "axis"), ops.Mul, 1, exclusive, reverse)


def local_response_normalization(
    x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    require_rank(x, 4)
    require_float(x.type)
    ops.require(radius >= 0, f"its radius {radius} must not be negative")
    return layers.local_response_norm(x, 3, 2 * radius + 1, bias, alpha, beta)


def arg_extreme(x: Value, axis: Value, extreme: Literal["max", "min"], dtype: DType) -> Value:
    along = ops.normalize_axis(integer(axis, "axis"), x.rank)
    ops.require(dtype.kind in "iu", f"an index cannot be {dtype}")
    return cast(ops.squeeze(ops.ArgReduce(along, extreme)(x), [along]), dtype)


CONVERTERS: dict[str, Converter] = {
    **{f.kind: unary(f) for f in (ops.Abs, ops.Ceil, ops.Exp, ops.Floor, ops.Log, ops.Neg, ops.Sign, ops.Sqrt)},
    **{f.kind: unary(f) for f in (ops.Cos, ops.Sin, ops.Sigmoid, ops.Tanh)},
    **{f.kind: binary(f) for f in (ops.Atan2, ops.Equal, ops.FloorMod, ops.Less, ops.LessEqual, ops.Pow)},
    "AddN": lambda first, *others: reduce(ops.Add, others, first),
    "Maximum": binary(ops.Max),
    "Minimum": binary(ops.Min),
    "Rsqrt": lambda x: ops.Div(1, ops.Sqrt(x)),
    "Square": _square,
    "SquaredDifference": lambda a, b: _square(ops.Sub(a, b)),
    "Elu": unary(ops.elu),
    "LogSoftmax": lambda x: ops.Softmax(ops.normalize_axis(-1, x.rank), log=True)(x),
    "NotEqual": lambda a, b: ops.Not(ops.Equal(a, b)),
    "Greater": lambda a, b: ops.Less(b, a),
    "GreaterEqual": lambda a, b: ops.LessEqual(b, a),
    "BitwiseXor": binary(ops.Xor),
    "LogicalAnd": binary(ops.And),
    "LogicalNot": unary(ops.Not),
    "LogicalOr": binary(ops.Or),
    "RightShift": lambda x, bits: ops.ShiftRight(x, ops.clip(bits, 0, 8 * x.dtype.itemsize - 1)),
    "Select": _select,
    "SelectV2": lambda condition, if_true, if_false: ops.Where(condition, if_true, if_false),
    "Bucketize": _bucketize,
    "FakeQuantWithMinMaxArgs": fake_quant,
    "All": reducer("min"),
    "Any": reducer("max"),
    "Max": reducer("max"),
    "Mean": reducer("mean"),
    "Min": reducer("min"),
    "Prod": reducer("product"),
    "Sum": reducer("sum"),
    "Cumsum": _cumsum,
}
