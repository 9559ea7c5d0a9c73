"""Rounding a sum of scaled integer tensors to a grid."""

from functools import reduce

import numpy as np

from nnc.ir import FLOAT32, INT32, Array, Value, fixed, is_sized
from nnc.ops import Add, Cast, Div, Mul, Requantize
from nnc.ops.quantizing import Grid
from nnc.passes.matching import compact_or_scalar
from nnc.passes.quantized.terms import BYTE_SPAN, Sum, Term

# The bits of a fixed-point sum that lie below the result's step. With fewer, float is the more exact.
FEWEST_FRACTION_BITS, MOST_FRACTION_BITS = 8, 22
SUM_BITS = 30


def rounded(total: Sum, grid: Grid) -> Value | None:
    """One term is scaled by `Requantize` itself. Several meet in fixed point first."""
    if not total.terms or not all(np.isfinite(term.scale / grid.scale).all() for term in total.terms):
        return None
    if term := total.as_one_term():
        return _requantized(term, term.scale / grid.scale, grid.zero_point)
    return _in_fixed_point(total * (1 / grid.scale.astype(np.float64)), grid.zero_point)


def _requantized(term: Term, multiplier: Array, zero_point: Array) -> Value:
    """A divisor joins the multiplier in float64, as it does at fixed shapes, so that both round alike."""
    largest = np.finfo(FLOAT32).max
    multiplier = np.clip(multiplier, -largest, largest)
    if term.divisor is None:
        return Requantize()(term.centred, compact_or_scalar(multiplier.astype(FLOAT32)), zero_point)
    quotient = Div(compact_or_scalar(multiplier.astype(np.float64)), Cast(np.dtype(np.float64))(term.divisor))
    return Requantize()(term.centred, Cast(FLOAT32)(quotient), zero_point)


def _in_fixed_point(steps: Sum, zero_point: Array) -> Value | None:
    """`steps` is in steps of the result. A constant beyond the terms' reach saturates it, however large it is."""
    reach = sum(term.reach for term in steps.terms)
    constant = np.clip(np.nan_to_num(steps.constant), -reach - BYTE_SPAN - 1, reach + BYTE_SPAN + 1)
    largest = max(reach + float(np.abs(constant).max()), 1)
    bits = min(SUM_BITS - int(np.ceil(np.log2(largest))), MOST_FRACTION_BITS)
    if bits < FEWEST_FRACTION_BITS:
        return None
    parts, offset = [], np.rint(constant * 2.0**bits)
    for term in steps.terms:
        multiplier = term.scale * 2.0**bits
        # A wide term's multiplier is small, and would lose too much as an integer.
        if np.max(term.bound) > BYTE_SPAN or term.divisor or is_sized(term.zero_point):
            parts.append(_requantized(term, multiplier, np.zeros((), INT32)))
        else:
            parts.append(Mul(term.values, compact_or_scalar(np.rint(multiplier).astype(INT32))))
            offset = offset - np.rint(multiplier) * fixed(term.zero_point)
    total = reduce(Add, parts)
    if offset.any():
        total = Add(total, compact_or_scalar(offset.astype(np.int64).astype(INT32)))
    return Requantize()(total, np.float32(2.0**-bits), zero_point)
