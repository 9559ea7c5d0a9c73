"""The values that an extent can take: the least, the most, and sizes at which it has some property."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from nnc.ir.dims.polynomial import FUNCTIONS, Call, Polynomial

if TYPE_CHECKING:
    from nnc.ir.dims.arithmetic import Dim, Extent, Size

MOST_ENUMERATED = 2**21  # Combinations of sizes that are tried where intervals settle nothing.


def least(extent: Extent) -> int:
    """No size makes it smaller. Like `most`, it is nearly always reached."""
    return extent.bounds[0] if isinstance(extent, Polynomial) else extent


def most(extent: Extent) -> int:
    return extent.bounds[1] if isinstance(extent, Polynomial) else extent


def example(extent: Extent, holds: Callable[[Any], Any]) -> dict[Size, int] | None:
    """The first sizes found at which a predicate, which also takes arrays, holds of the extent."""
    sizes = extent.sizes if isinstance(extent, Polynomial) else ()
    each = int(MOST_ENUMERATED ** (1 / max(len(sizes), 1)))
    tried = grid({size: sorted({*size.values[: each - 1], size.most}) for size in sizes})
    found = np.argwhere(np.atleast_1d(holds(extent.evaluate(tried) if isinstance(extent, Polynomial) else extent)))
    return {size: int(tried[size].flat[k]) for size, k in zip(sizes, found[0], strict=False)} if len(found) else None


def grid(values: Mapping[Size, Iterable[int]]) -> dict[Size, Any]:
    """Each size along an axis of its own."""
    return dict(zip(values, np.ix_(*(np.fromiter(each, np.int64) for each in values.values())), strict=True))


def bounds_of(dim: Dim) -> tuple[int, int]:
    """Extents that are spelled alike share the search."""
    return _shared_bounds(_Spelled(dim.spelling, dim))


@dataclass(frozen=True)
class _Spelled:
    spelling: Hashable
    dim: Dim = field(compare=False)


@lru_cache(maxsize=16384)
def _shared_bounds(key: _Spelled) -> tuple[int, int]:
    return _find_bounds(key.dim)


def _find_bounds(dim: Dim) -> tuple[int, int]:
    """Intervals are exact unless a size occurs on both sides of a difference. Then reason by cases, or try them all."""
    products = [_product_bounds([(c, c), *map(_factor_bounds, monomial)]) for monomial, c in dim.terms]
    low, high = sum(low for low, _ in products), sum(high for _, high in products)
    if (low, high) == (min(dim.samples), max(dim.samples)):
        return low, high
    if prod(len(size.values) for size in dim.sizes) <= MOST_ENUMERATED and max(-low, high) < 2**62:
        values = dim.evaluate(grid({size: size.values for size in dim.sizes}))
        return int(values.min()), int(values.max())
    for monomial, c in dim.terms if len(dim.terms) > 1 else ():
        if len(monomial) == 1 and isinstance(call := monomial[0], Call):
            rest = dim.without(monomial)
            if call.function != "floor_divide":
                pick, cases = max if (call.function == "greatest") == (c > 0) else min, (call.a, call.b)
                lows, highs = zip(*((least(rest + c * x), most(rest + c * x)) for x in cases), strict=True)
                return max(low, pick(lows)), min(high, pick(highs))
            if isinstance(call.b, int):  # b * (a // b) == a - remainder
                scaled, (fewest, largest) = call.b * rest + c * call.a, sorted((0, c * (call.b - 1)))
                return max(low, -((largest - least(scaled)) // call.b)), min(high, (most(scaled) - fewest) // call.b)
    return low, high


def _factor_bounds(factor: Size | Call) -> tuple[int, int]:
    if not isinstance(factor, Call):
        return factor.least // factor.step, factor.most // factor.step
    a, b = ((least(x), most(x)) for x in (factor.a, factor.b))
    near_zero = [n for n in (-1, 0, 1) if b[0] <= n <= b[1]]
    corners = [FUNCTIONS[factor.function](x, y) for x in a for y in (*b, *near_zero)]
    return min(corners), max(corners)


def _product_bounds(intervals: Iterable[tuple[int, int]]) -> tuple[int, int]:
    corners = [prod(corner) for corner in product(*intervals)]
    return min(corners), max(corners)
