"""Extents that are chosen at run time: polynomials, with quotients, minima and maxima, over bounded sizes.

A `Dim` computes like an int, and whatever has one value at all sizes is an int. `==` means "equal at all sizes", so
`!=` does not mean "never equal". Any other question that the bounds do not settle raises `Undecided`, and so does
`int(dim)`. Code that expects fixed shapes therefore refuses the others.
"""

from __future__ import annotations

import operator
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product
from math import gcd, lcm, prod
from typing import Any, Literal, NoReturn, SupportsIndex

import numpy as np

from nnc.errors import Unsupported, shell_word

_MOST_ENUMERATED = 2**21  # Combinations of sizes that are tried where intervals settle nothing.
_SAMPLES = 4


@dataclass(frozen=True)
class Size:
    """A number from `least` to `most`, in steps. The inputs' shapes give it, or the data does if it `is_count`."""

    name: str
    least: int
    most: int
    step: int = 1
    is_count: bool = False

    def __post_init__(self) -> None:
        assert 0 <= self.least <= self.most and (self.most - self.least) % self.step == 0

    @property
    def values(self) -> range:
        return range(self.least, self.most + 1, self.step)

    @property
    def extent(self) -> Extent:
        """In a polynomial a size stands for size // step, so that what divides its step divides the coefficient."""
        return _polynomial([((self,), self.step), ((), self.least % self.step)])

    @property
    def bounds_text(self) -> str:
        return f"{self.least}..{self.most}" + f":{self.step}" * (self.step > 1)

    def __str__(self) -> str:
        return self.name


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


_Monomial = tuple[Size | Call, ...]
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "floor_divide": lambda a, b: a // (b + (b == 0)) * (b != 0),  # All three on ints and on arrays alike.
    "least": lambda a, b: b + (a - b) * (a < b),
    "greatest": lambda a, b: b + (a - b) * (a > b),
}


class Undecided(Unsupported):
    """Something must be known at compile time, but depends on the sizes."""

    @staticmethod
    def of(question: str, dim: Dim) -> Undecided:
        flags = " ".join(f"--size {shell_word(size.name)}=N" for size in dim.sizes)
        sizes = ", ".join(f"{size.name}={size.bounds_text}" for size in dim.sizes)
        hint = f"narrow the bounds, or fix the size with {flags}"
        return Undecided(f"{question} must be known at compile time, but depends on {sizes}", hint)


class Dim:
    """Made by arithmetic on `Size.extent`."""

    def __init__(self, terms: tuple[tuple[_Monomial, int], ...]) -> None:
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
            return (x.function, of(x.a), of(x.b)) if isinstance(x, Call) else x.spelling if isinstance(x, Dim) else x

        return tuple((*map(of, monomial), c) for monomial, c in self.terms)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return _shared_bounds(_Spelled(self.spelling, self))

    def evaluate(self, values: Mapping[Size, Any]) -> Any:
        """For ints, or for arrays of them. Sizes without a value stay."""

        def of(factor: Size | Call) -> Any:
            if isinstance(factor, Size):
                return values[factor] // factor.step if factor in values else _polynomial([((factor,), 1)])
            a, b = (x.evaluate(values) if isinstance(x, Dim) else x for x in (factor.a, factor.b))
            return (_BUILDERS if isinstance(a, Dim) or isinstance(b, Dim) else _FUNCTIONS)[factor.function](a, b)

        return sum(c * prod(map(of, monomial)) for monomial, c in self.terms)

    def __add__(self, other: Extent) -> Extent:
        return NotImplemented if isinstance(other, np.ndarray) else _polynomial([*self.terms, *self._terms(other)])

    def __mul__(self, other: Extent) -> Extent:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return _polynomial((m + n, c * d) for (m, c), (n, d) in product(self.terms, self._terms(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _floor_divide(self, self._extent(other))

    def __rfloordiv__(self, other: int) -> Extent:
        return _floor_divide(self._extent(other), self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: int) -> Extent:
        return other - other // self * self

    def __abs__(self) -> Extent:
        return maximum(self, -self)

    def __hash__(self) -> int:
        return hash(self.samples)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Dim) or self.samples != other.samples or set(self.sizes).isdisjoint(other.sizes):
            return False
        return self.terms == other.terms or isinstance(self - other, int)

    def __lt__(self, other: Extent) -> bool:
        return _is_negative(self - other, lambda: f"whether {self} < {other}")

    def __le__(self, other: Extent) -> bool:
        return _is_negative(self - other - 1, lambda: f"whether {self} <= {other}")

    def __gt__(self, other: Extent) -> bool:
        return _is_negative(other - self, lambda: f"whether {self} > {other}")

    def __ge__(self, other: Extent) -> bool:
        return _is_negative(other - self - 1, lambda: f"whether {self} >= {other}")

    def __bool__(self) -> bool:
        if least(self) <= 0 <= most(self):
            raise Undecided.of(f"whether {self} is 0", self)
        return True

    def __index__(self, *_: object) -> NoReturn:
        raise Undecided.of(f"the extent {self}", self)

    __int__ = __float__ = __truediv__ = __rtruediv__ = __index__

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """In the sizes themselves, not in their steps."""
        total: dict[tuple[str, ...], Fraction] = defaultdict(Fraction)
        for monomial, c in self.terms:
            choices = [
                [((x.name,), Fraction(1, x.step)), ((), Fraction(-(x.least % x.step), x.step))]
                if isinstance(x, Size)
                else [((str(x),), Fraction(1))]
                for x in monomial
            ]
            for picked in product(*choices):
                total[tuple(name for names, _ in picked for name in names)] += c * prod(share for _, share in picked)
        divisor = lcm(*(c.denominator for c in total.values()))
        text = sum_text(sorted(((m, int(c * divisor)) for m, c in total.items() if c), key=lambda t: not t[0]), "*")
        return text if divisor == 1 else f"({text})/{divisor}" if " " in text else f"{text}/{divisor}"

    def _extent(self, other: Extent) -> Extent:
        if isinstance(other, float | np.floating):
            self.__index__()
        return as_extent(other)

    def _terms(self, other: Extent) -> tuple[tuple[_Monomial, int], ...]:
        return _terms(self._extent(other))


Extent = int | Dim


def as_extent(number: SupportsIndex) -> Extent:
    return number if isinstance(number, Dim) else operator.index(number)


def fixed(extent: Extent) -> int:
    """For what has to be known at compile time, such as a number of channels."""
    return operator.index(extent)


def least(extent: Extent) -> int:
    """No size makes it smaller. Like `most`, it is nearly always reached."""
    return extent.bounds[0] if isinstance(extent, Dim) else extent


def most(extent: Extent) -> int:
    return extent.bounds[1] if isinstance(extent, Dim) else extent


def minimum(a: Extent, b: Extent) -> Extent:
    return a if most(a - b) <= 0 else b if least(a - b) >= 0 else _call("least", *sorted((a, b), key=str))


def maximum(a: Extent, b: Extent) -> Extent:
    return a if least(a - b) >= 0 else b if most(a - b) <= 0 else _call("greatest", *sorted((a, b), key=str))


def is_positive(extent: Extent) -> Extent:
    """1 or 0, with which to choose between two extents."""
    return minimum(maximum(extent, 0), 1)


def example(extent: Extent, holds: Callable[[Any], Any]) -> dict[Size, int] | None:
    """The first sizes found at which a predicate, which also takes arrays, holds of the extent."""
    sizes = extent.sizes if isinstance(extent, Dim) else ()
    each = int(_MOST_ENUMERATED ** (1 / max(len(sizes), 1)))
    grid = _grid({size: sorted({*size.values[: each - 1], size.most}) for size in sizes})
    found = np.argwhere(np.atleast_1d(holds(extent.evaluate(grid) if isinstance(extent, Dim) else extent)))
    return {size: int(grid[size].flat[k]) for size, k in zip(sizes, found[0], strict=False)} if len(found) else None


def sum_text(terms: Iterable[tuple[Iterable[str], int]], times: str) -> str:
    """Of products, each given as its factors and its coefficient."""
    text = ""
    for factors, c in terms:
        words = [*factors]
        text += (" - " if c < 0 else " + ") + times.join([str(abs(c))] * (abs(c) != 1 or not words) + words)
    return text[3:] if text[1] == "+" else "-" + text[3:]


def operand_text(extent: Extent) -> str:
    """In parentheses, unless it is one word."""
    return str(extent) if not isinstance(extent, Dim) or str(extent).isidentifier() else f"({extent})"


def _terms(extent: Extent) -> tuple[tuple[_Monomial, int], ...]:
    return extent.terms if isinstance(extent, Dim) else (((), extent),)


def _polynomial(terms: Iterable[tuple[_Monomial, int]]) -> Extent:
    total: dict[_Monomial, int] = defaultdict(int)
    for monomial, c in terms:
        total[tuple(sorted(monomial, key=_order))] += c
    kept = sorted(((m, c) for m, c in total.items() if c), key=lambda term: (-len(term[0]), *map(_order, term[0])))
    if not any(monomial for monomial, _ in kept):
        return total[()]
    dim = Dim(tuple(kept))
    return dim.samples[0] if len(set(dim.samples)) == 1 and len(set(dim.bounds)) == 1 else dim


def _order(factor: Size | Call) -> tuple[bool, str]:
    return isinstance(factor, Call), str(factor)


def _call(function: Literal["floor_divide", "least", "greatest"], a: Extent, b: Extent) -> Extent:
    common = 1 if function == "floor_divide" else gcd(*(c for x in (a, b) for _, c in _terms(x)))
    if common > 1 and isinstance(a, Dim) and isinstance(b, Dim):  # So that min(8 * a, 8 * b) is seen to divide by 8.
        return common * _call(function, *sorted((a // common, b // common), key=str))
    return _polynomial([((Call(function, a, b),), 1)])


def _floor_divide(a: Extent, b: Extent) -> Extent:
    if isinstance(b, Dim):
        quotient = _exact_quotient(a, b)
        return _call("floor_divide", a, b) if quotient is None else quotient
    if b < 0 or isinstance(a, int):
        return a // b if isinstance(a, int) else _floor_divide(-a, -b)
    calls = sum(isinstance(factor, Call) for monomial, _ in a.terms for factor in monomial)
    if calls > 1 and (stairs := _as_stairs(a, b)) is not None:
        return stairs
    if a.terms[0][1] < 0:  # Rounding up is then (p + b - 1) // b, whose repeats merge.
        return -((b - 1 - a) // b)
    whole, rest = _polynomial((m, c // b) for m, c in a.terms), _polynomial((m, c % b) for m, c in a.terms)
    if isinstance(rest, int):
        return whole + rest // b
    common = gcd(b, *(c for monomial, c in rest.terms if monomial))
    if common > 1:
        return whole + _polynomial((m, c // common) for m, c in rest.terms) // (b // common)
    for monomial, c in rest.terms:  # (p // d + q) // b == (p + d * q) // (d * b)
        match monomial:
            case (Call("floor_divide", p, int(d)),) if c == 1:
                return whole + (p + d * (rest - _polynomial([(monomial, 1)]))) // (d * b)
    return whole + _call("floor_divide", rest, b)


def _as_stairs(a: Dim, b: int) -> Extent | None:
    """a // b as one plain quotient, if its values rise in even stairs. Layer upon layer would nest without end."""
    size, *others = a.sizes
    if others or len(size.values) > _MOST_ENUMERATED or max(-least(a), most(a)) >= 2**62:
        return None
    values = a.evaluate(_grid({size: size.values})) // b
    rises = np.flatnonzero(np.diff(values)) + 1
    if not len(rises):
        return int(values[0])
    first, height = int(rises[0]), int(values[rises[0]] - values[0])
    width = int(rises[1]) - first if len(rises) > 1 else max(first, len(values) - first)
    if not np.array_equal(values, values[0] + height * ((np.arange(len(values)) + width - first) // width)):
        return None
    return int(values[0]) + height * (((size.extent - size.least) // size.step + width - first) // width)


def _exact_quotient(a: Extent, b: Dim) -> Extent | None:
    """Long division, by the divisor's term of the highest degree. Where `b` can be 0, a * b // b is still `a`."""
    (leading, factor), quotient = b.terms[0], as_extent(0)
    for _ in range(len(_terms(a)) * len(b.terms) + 1):
        if a == 0:
            return quotient
        left, c = list(_terms(a)[0][0]), _terms(a)[0][1]
        if c % factor or any(left.count(each) < leading.count(each) for each in leading):
            break
        for each in leading:
            left.remove(each)
        term = _polynomial([(tuple(left), c // factor)])
        quotient, a = quotient + term, a - term * b
    return None


_BUILDERS: dict[str, Callable[[Extent, Extent], Extent]] = {
    "floor_divide": lambda a, b: 0 if b == 0 else _floor_divide(a, b),
    "least": minimum,
    "greatest": maximum,
}


def _is_negative(difference: Extent, question: Callable[[], str]) -> bool:
    if isinstance(difference, Dim) and least(difference) < 0 <= most(difference):
        raise Undecided.of(question(), difference)
    return most(difference) < 0


def _sizes_of(monomial: _Monomial) -> Iterable[Size]:
    for factor in monomial:
        if isinstance(factor, Size):
            yield factor
        else:
            yield from (size for x in (factor.a, factor.b) if isinstance(x, Dim) for size in x.sizes)


def _samples(factor: Size | Call) -> tuple[int, ...]:
    """Its values at the least sizes, at the most, and at two choices between. They tell most extents apart."""
    if isinstance(factor, Call):  # Not cached: a look-up would compare extents, which makes new ones.
        a, b = (x.samples if isinstance(x, Dim) else (x,) * _SAMPLES for x in (factor.a, factor.b))
        return tuple(map(_FUNCTIONS[factor.function], a, b))
    return _size_samples(factor)


@lru_cache(maxsize=4096)
def _size_samples(factor: Size) -> tuple[int, ...]:
    values, seed = factor.values, zlib.crc32(ascii(factor.name).encode())
    return tuple(values[k % len(values)] // factor.step for k in (0, -1, seed, seed // 977))


def _find_bounds(dim: Dim) -> tuple[int, int]:
    """Intervals are exact unless a size occurs on both sides of a difference. Then reason by cases, or try them all."""
    products = [_product_bounds([(c, c), *map(_factor_bounds, monomial)]) for monomial, c in dim.terms]
    low, high = sum(low for low, _ in products), sum(high for _, high in products)
    if (low, high) == (min(dim.samples), max(dim.samples)):
        return low, high
    if prod(len(size.values) for size in dim.sizes) <= _MOST_ENUMERATED and max(-low, high) < 2**62:
        values = dim.evaluate(_grid({size: size.values for size in dim.sizes}))
        return int(values.min()), int(values.max())
    for monomial, c in dim.terms if len(dim.terms) > 1 else ():
        if len(monomial) == 1 and isinstance(call := monomial[0], Call):
            rest = _polynomial(term for term in dim.terms if term[0] != monomial)
            if call.function != "floor_divide":
                pick, cases = max if (call.function == "greatest") == (c > 0) else min, (call.a, call.b)
                lows, highs = zip(*((least(rest + c * x), most(rest + c * x)) for x in cases), strict=True)
                return max(low, pick(lows)), min(high, pick(highs))
            if isinstance(call.b, int):  # b * (a // b) == a - remainder
                scaled, (fewest, largest) = call.b * rest + c * call.a, sorted((0, c * (call.b - 1)))
                return max(low, -((largest - least(scaled)) // call.b)), min(high, (most(scaled) - fewest) // call.b)
    return low, high


@dataclass(frozen=True)
class _Spelled:
    spelling: Hashable
    dim: Dim = field(compare=False)


@lru_cache(maxsize=16384)
def _shared_bounds(key: _Spelled) -> tuple[int, int]:
    return _find_bounds(key.dim)


def _factor_bounds(factor: Size | Call) -> tuple[int, int]:
    if isinstance(factor, Size):
        return factor.least // factor.step, factor.most // factor.step
    a, b = ((least(x), most(x)) for x in (factor.a, factor.b))
    near_zero = [n for n in (-1, 0, 1) if b[0] <= n <= b[1]]
    corners = [_FUNCTIONS[factor.function](x, y) for x in a for y in (*b, *near_zero)]
    return min(corners), max(corners)


def _product_bounds(intervals: Iterable[tuple[int, int]]) -> tuple[int, int]:
    corners = [prod(corner) for corner in product(*intervals)]
    return min(corners), max(corners)


def _grid(values: Mapping[Size, Iterable[int]]) -> dict[Size, Any]:
    """Each size along an axis of its own."""
    return dict(zip(values, np.ix_(*(np.fromiter(each, np.int64) for each in values.values())), strict=True))
