"""Sizes, and computing with the extents that are made of them."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import Any, Literal, NoReturn, SupportsIndex

import numpy as np

from nnc.errors import Unsupported, shell_word
from nnc.ir.dims.bounds import MOST_ENUMERATED, bounds_of, grid, least, most
from nnc.ir.dims.polynomial import FUNCTIONS, Call, Monomial, Polynomial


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


class Undecided(Unsupported):
    """Something must be known at compile time, but depends on the sizes."""

    @staticmethod
    def of(question: str, dim: Dim) -> Undecided:
        flags = " ".join(f"--size {shell_word(size.name)}=N" for size in dim.sizes)
        sizes = ", ".join(f"{size.name}={size.bounds_text}" for size in dim.sizes)
        hint = f"narrow the bounds, or fix the size with {flags}"
        return Undecided(f"{question} must be known at compile time, but depends on {sizes}", hint)


class Dim(Polynomial):
    """Made by arithmetic on `Size.extent`."""

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return bounds_of(self)

    def without(self, monomial: Monomial) -> Extent:
        return _polynomial(term for term in self.terms if term[0] != monomial)

    def evaluate(self, values: Mapping[Size, Any]) -> Any:
        """For ints, or for arrays of them. Sizes without a value stay."""

        def of(factor: Size | Call) -> Any:
            if isinstance(factor, Size):
                return values[factor] // factor.step if factor in values else _polynomial([((factor,), 1)])
            a, b = (x.evaluate(values) if isinstance(x, Dim) else x for x in (factor.a, factor.b))
            return (_BUILDERS if isinstance(a, Dim) or isinstance(b, Dim) else FUNCTIONS)[factor.function](a, b)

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

    def _extent(self, other: Extent) -> Extent:
        if isinstance(other, float | np.floating):
            self.__index__()
        return as_extent(other)

    def _terms(self, other: Extent) -> tuple[tuple[Monomial, int], ...]:
        return _terms(self._extent(other))


Extent = int | Dim


def as_extent(number: SupportsIndex) -> Extent:
    return number if isinstance(number, Dim) else operator.index(number)


def fixed(extent: Extent) -> int:
    """For what has to be known at compile time, such as a number of channels."""
    return operator.index(extent)


def minimum(a: Extent, b: Extent) -> Extent:
    return a if most(a - b) <= 0 else b if least(a - b) >= 0 else _call("least", *sorted((a, b), key=str))


def maximum(a: Extent, b: Extent) -> Extent:
    return a if least(a - b) >= 0 else b if most(a - b) <= 0 else _call("greatest", *sorted((a, b), key=str))


def is_positive(extent: Extent) -> Extent:
    """1 or 0, with which to choose between two extents."""
    return minimum(maximum(extent, 0), 1)


def _terms(extent: Extent) -> tuple[tuple[Monomial, int], ...]:
    return extent.terms if isinstance(extent, Dim) else (((), extent),)


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Extent:
    total: dict[Monomial, int] = defaultdict(int)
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
    if others or len(size.values) > MOST_ENUMERATED or max(-least(a), most(a)) >= 2**62:
        return None
    values = a.evaluate(grid({size: size.values})) // b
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
