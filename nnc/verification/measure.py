"""The distance between a result and its reference."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

import numpy as np

from nnc.ir import Array
from nnc.sensitivity import gaps, largest
from nnc.verification.report import Difference


def difference(name: str, got: Array, reference: Array, tolerance: float, noise: float = 0) -> Difference:
    """Integers must be equal. NaNs and infinities must be in the same places, and do not set the scale.

    `noise` is an absolute error that is allowed on top of the tolerance.
    """
    # A narrow type can round two nearly equal results to neighbouring values.
    tolerance = tolerance + float(np.finfo(reference.dtype).eps) if reference.dtype.kind == "f" else 0.0
    if (got.shape, got.dtype) != (reference.shape, reference.dtype):
        detail = f"{got.dtype}{list(got.shape)}, not {reference.dtype}{list(reference.shape)}"
        return Difference(name, inf, tolerance, detail)
    apart = gaps(got, reference)
    if not apart.any():
        return Difference(name, 0.0, tolerance, "identical")
    if not (scale := max(noise, largest(reference))):
        return Difference(name, inf, tolerance, _worst(apart, got, reference))
    return Difference(name, float(apart.max()) / scale, tolerance + noise / scale, _worst(apart, got, reference))


def on_own_scale(found: Difference, got: Array, reference: Array, share: float, reach: Array) -> Difference:
    """`found`, with each element allowed that share of its own size, and what rounding can move it by."""
    if np.isinf(reach).all():
        return found
    # Below the smallest normal number, float16 loses digits and 32-bit NEON flushes to zero.
    limits = np.finfo(reference.dtype)
    least = max(float(limits.smallest_subnormal), float(np.finfo(np.float32).tiny) * 2**8)
    with np.errstate(all="ignore"):
        allowed = (share + float(limits.eps)) * np.abs(reference, dtype=np.float64) + reach + least
        errors = np.nan_to_num(gaps(got, reference) / allowed * found.tolerance)
    found = replace(found, element_error=float(errors.max()))
    return found if found.passed else replace(found, detail=_worst(errors, got, reference))


def difference_in_steps(name: str, got: Array, reference: Array, share: float) -> Difference:
    """Between quantized tensors, which may differ by that share of their type's range."""
    found, allowed = difference(name, got, reference, 0), float(round(share * (256**reference.itemsize - 1)))
    if (got.shape, got.dtype) != (reference.shape, reference.dtype):
        return found
    return Difference(name, float(gaps(got, reference).max(initial=0)), allowed, found.detail, in_steps=True)


def first_failure(found: Iterable[Difference]) -> Difference | None:
    return next((each for each in found if not each.passed), None)


def closest_to_failing(found: Iterable[Difference]) -> list[Difference]:
    """The first that fails, or else the one that uses most of its tolerance; none if there are none."""
    found = list(found)
    if failure := first_failure(found):
        return [failure]
    return sorted(found, key=lambda each: max(each.error, each.element_error or 0) / (each.tolerance or 1))[-1:]


def _worst(errors: Array, got: Array, reference: Array) -> str:
    place = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return f"{got[place]!s}, not {reference[place]!s}, at {list(place)}"
