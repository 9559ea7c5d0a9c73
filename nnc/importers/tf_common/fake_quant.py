"""The rounding that quantization-aware training leaves in a float model."""

import numpy as np
import numpy.typing as npt

from nnc import ops
from nnc.importers.operands import known
from nnc.ir import FLOAT32, Value
from nnc.ops.checks import require_float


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
