"""The form of an extent: a sum of products of sizes and calls, and how it is printed."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product
from math import lcm, prod
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from nnc.ir.dims.arithmetic import Extent, Size

_SAMPLES = 4


@dataclass(frozen=True)
class Call:
    """What a polynomial cannot express. A quotient rounds down, and is 0 for a divisor of 0."""

    function: Literal["floor_divide", "least", "greatest"]
    a: Extent
    b: Extent

    def __str__(self) -> str:
        if self.function == "floor_divide":
            return f"({operand_text(self.a)}//{operand_text(self.b)})"
        return f"{'min' if self.function == 'least' else 'max'}({self.a}, {self.b})"


Monomial = tuple["Size | Call", ...]
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floor_divide": lambda a, b: a // (b + (b == 0)) * (b != 0),  # All three on ints and on arrays alike.
    "least": lambda a, b: b + (a - b) * (a < b),
    "greatest": lambda a, b: b + (a - b) * (a > b),
}


class Polynomial:
    """What a `Dim` is without its arithmetic."""

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms  # Each with its coefficient; the constant comes last.
        self.samples: tuple[int, ...] = tuple(
            sum(c * prod(_samples(factor)[k] for factor in monomial) for monomial, c in terms) for k in range(_SAMPLES)
        )

    @cached_property
    def sizes(self) -> tuple[Size, ...]:
        return tuple(dict.fromkeys(size for monomial, _ in self.terms for size in _sizes_of(monomial)))

    @cached_property
    def spelling(self) -> tuple[Hashable, ...]:
        """Equal for the same terms, at any depth. Unlike `==`, comparing it never looks for bounds."""

        def of(x: Size | Call | Extent) -> Hashable:
            if isinstance(x, Call):
                return x.function, of(x.a), of(x.b)
            return x.spelling if isinstance(x, Polynomial) else x

        return tuple((*map(of, monomial), c) for monomial, c in self.terms)

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """In the sizes themselves, not in their steps."""
        total: dict[tuple[str, ...], Fraction] = defaultdict(Fraction)
        for monomial, c in self.terms:
            choices = [
                [((str(x),), Fraction(1))]
                if isinstance(x, Call)
                else [((x.name,), Fraction(1, x.step)), ((), Fraction(-(x.least % x.step), x.step))]
                for x in monomial
            ]
            for picked in product(*choices):
                total[tuple(name for names, _ in picked for name in names)] += c * prod(share for _, share in picked)
        divisor = lcm(*(c.denominator for c in total.values()))
        text = sum_text(sorted(((m, int(c * divisor)) for m, c in total.items() if c), key=lambda t: not t[0]), "*")
        return text if divisor == 1 else f"({text})/{divisor}" if " " in text else f"{text}/{divisor}"


def sum_text(terms: Iterable[tuple[Iterable[str], int]], times: str) -> str:
    """Of products, each given as its factors and its coefficient."""
    text = ""
    for factors, c in terms:
        words = [*factors]
        text += (" - " if c < 0 else " + ") + times.join([str(abs(c))] * (abs(c) != 1 or not words) + words)
    return text[3:] if text[1] == "+" else "-" + text[3:]


def operand_text(extent: Extent) -> str:
    """In parentheses, unless it is one word."""
    return str(extent) if not isinstance(extent, Polynomial) or str(extent).isidentifier() else f"({extent})"


def _sizes_of(monomial: Monomial) -> Iterable[Size]:
    for factor in monomial:
        if isinstance(factor, Call):
            yield from (size for x in (factor.a, factor.b) if isinstance(x, Polynomial) for size in x.sizes)
        else:
            yield factor


def _samples(factor: Size | Call) -> tuple[int, ...]:
    """Its values at the least sizes, at the most, and at two choices between. They tell most extents apart."""
    if isinstance(factor, Call):  # Not cached: a look-up would compare extents, which makes new ones.
        a, b = (x.samples if isinstance(x, Polynomial) else (x,) * _SAMPLES for x in (factor.a, factor.b))
        return tuple(map(FUNCTIONS[factor.function], a, b))
    return _size_samples(factor)


@lru_cache(maxsize=4096)
def _size_samples(factor: Size) -> tuple[int, ...]:
    values, seed = factor.values, zlib.crc32(ascii(factor.name).encode())
    return tuple(values[k % len(values)] // factor.step for k in (0, -1, seed, seed // 977))
