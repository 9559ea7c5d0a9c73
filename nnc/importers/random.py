"""The distributions of all formats, made of the generator's three. `seed` is a layer's own, or None."""

from collections.abc import Sequence
from math import erf, pi, sqrt

import numpy as np

from nnc import ops
from nnc.importers.generator import draw
from nnc.importers.operands import cast, require_rank
from nnc.ir import FLOAT32, DType, Extent, Value
from nnc.ops.random import UINT64

_HALF_STEP = 2.0**-24  # Of a uniform draw. With it added, a draw is neither 0 nor 1.
_NEWTON_STEPS = 5


def uniform(shape: Sequence[Extent], dtype: DType, seed: object, low: float = 0, high: float = 1) -> Value:
    """Never `high`, even after rounding."""
    ops.require(low <= high, f"its range from {low} to {high} is empty")
    x = _scaled(draw("uniform", shape, seed), dtype, high - low, low)
    return cast(ops.Min(x, float(np.nextafter(dtype.type(high), dtype.type(low)))), dtype)


def normal(shape: Sequence[Extent], dtype: DType, seed: object, mean: float = 0, deviation: float = 1) -> Value:
    return cast(_scaled(draw("normal", shape, seed), dtype, deviation, mean), dtype)


def truncated_normal(shape: Sequence[Extent], dtype: DType, seed: object) -> Value:
    """Within 2 deviations: the x at which erf(x / sqrt(2)) is a uniform draw, by Newton's method."""
    target = ops.Mul(ops.Add(draw("uniform", shape, seed), _HALF_STEP - 0.5), 2 * erf(sqrt(2)))
    x = ops.Mul(target, sqrt(pi) / 2)
    for _ in range(_NEWTON_STEPS):
        x = ops.Add(x, ops.Mul(ops.Sub(target, ops.Erf(x)), ops.Mul(ops.Exp(ops.Mul(x, x)), sqrt(pi) / 2)))
    return cast(_scaled(ops.clip(ops.Mul(x, sqrt(2)), -2, 2), dtype, 1, 0), dtype)


def uniform_integers(shape: Sequence[Extent], low: Value, high: Value, seed: object) -> Value:
    """An empty range that shows only at run time fails the run, as a remainder by zero."""
    ops.require(low.rank == high.rank == 0 and low.dtype.kind in "iu", "its bounds must be single integers")
    is_valid = ops.Less(low, high)
    ops.require(is_valid.data is None or bool(is_valid.data), f"its range from {low.data} to {high.data} is empty")
    start = cast(low, UINT64)
    span = ops.Where(is_valid, ops.Sub(cast(high, UINT64), start), 0)
    return cast(ops.Add(ops.FloorMod(draw("bits", shape, seed), span), start), low.dtype)


def bernoulli(probability: Value, shape: Sequence[Extent], seed: object) -> Value:
    return ops.Less(cast(draw("uniform", shape, seed), probability.dtype), probability)


def multinomial(logits: Value, samples: Extent, dtype: DType, seed: object) -> Value:
    """The largest of the logits after Gumbel noise. As in the frameworks, one that is not finite is never drawn."""
    require_rank(logits, 2, "logits")
    ops.require(dtype.kind == "i" and logits.dtype.kind == "f", f"it cannot draw {dtype} from {logits.type}")
    batch, classes = logits.shape
    finite = ops.Where(ops.Less(logits, np.inf), logits, -np.inf)
    relative = cast(ops.Sub(finite, ops.Reduce("max", (1,))(finite)), FLOAT32)
    noise = ops.Log(ops.Neg(ops.Log(ops.Add(draw("uniform", (batch, samples, classes), seed), _HALF_STEP))))
    chosen = ops.ArgReduce(2, "max")(ops.Sub(ops.unsqueeze(relative, [1]), noise))
    return cast(ops.reshape(chosen, (batch, samples)), dtype)


def _scaled(x: Value, dtype: DType, factor: float, offset: float) -> Value:
    """In float32 at least."""
    ops.require(dtype.kind == "f", f"it cannot draw {dtype}")
    x = cast(x, np.promote_types(dtype, FLOAT32))
    x = x if factor == 1 else ops.Mul(x, factor)
    return ops.Add(x, offset) if offset else x
