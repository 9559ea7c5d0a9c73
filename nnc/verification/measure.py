"""The distance between a result and its reference."""

from collections.abc import Iterable
from math import inf

import numpy as np

from nnc.ir import Array
from nnc.verification.report import Difference


def difference(name: str, got: Array, reference: Array, tolerance: float, noise: float = 0) -> Difference:
    """Integers must be equal. NaNs and infinities must be in the same places, and do not set the scale.

    `noise` is the absolute error of the reference itself.
    """
    floating = reference.dtype.kind == "f"
    # A narrow type can round two nearly equal results to neighbouring values.
    tolerance = tolerance + float(np.finfo(reference.dtype).eps) if floating else 0.0
    if (got.shape, got.dtype) != (reference.shape, reference.dtype):
        detail = f"{got.dtype}{list(got.shape)}, not {reference.dtype}{list(reference.shape)}"
        return Difference(name, inf, tolerance, detail)
    same = (got == reference) | (np.isnan(got) & np.isnan(reference))
    if same.all():
        return Difference(name, 0.0, tolerance, "identical")

    wide = reference.astype(np.float64)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(got.astype(np.float64) - wide), nan=inf, posinf=inf)
        gaps = np.where(same, 0, gaps if floating else np.maximum(gaps, 1))  # float64 rounds the largest integers.
        largest = max(noise, np.abs(wide[np.isfinite(wide)]).max(initial=0))
        error = gaps.max() / largest
    tolerance += noise and float(noise / largest)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return Difference(name, float(error), tolerance, f"{got[worst]!s}, not {reference[worst]!s}, at {list(worst)}")


def difference_in_steps(name: str, got: Array, reference: Array, share: float) -> Difference:
    """Between quantized tensors, which may differ by that share of their type's range."""
    found, allowed = difference(name, got, reference, 0), float(round(share * (256**reference.itemsize - 1)))
    if (got.shape, got.dtype) != (reference.shape, reference.dtype):
        return found
    steps = float(np.abs(got.astype(np.int64) - reference).max(initial=0))
    return Difference(name, steps, allowed, found.detail, in_steps=True)


def first_failure(found: Iterable[Difference]) -> Difference | None:
    return next((each for each in found if not each.passed), None)
