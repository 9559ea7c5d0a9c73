"""Arithmetic on extents that does not fold as it is built: fractions, as in `floor(h * 0.75)`, and choices.

A float is followed twice: as an exact ratio of extents, and as its own type computes it at every size. An integer that
is made of floats becomes an extent only if the two agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import gcd, isfinite, prod
from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import (
    Array,
    Dim,
    DType,
    Extent,
    Node,
    Size,
    Undecided,
    Value,
    constant,
    is_positive,
    is_sized,
    least,
    maximum,
    minimum,
    most,
    sizes_in,
    symbolic,
    topological_order,
)

_LARGEST_DENOMINATOR = 1000  # A model's 0.7 means 7/10.
_LONGEST_LIST = 64
_LARGEST_TABLE = 2**22


class _Untraceable(Exception):
    pass


@dataclass(frozen=True)
class _Ratio:
    top: Extent
    bottom: Extent = 1  # Positive at all sizes.

    def __add__(self, other: "_Ratio") -> "_Ratio":
        return self.combined(other, lambda a, b: a + b)

    def __sub__(self, other: "_Ratio") -> "_Ratio":
        return self.combined(other, lambda a, b: a - b)

    def __mul__(self, other: "_Ratio") -> "_Ratio":
        return _Ratio(self.top * other.top, self.bottom * other.bottom)

    def __truediv__(self, other: "_Ratio") -> "_Ratio":
        if least(other.top) <= 0 <= most(other.top):
            raise _Untraceable
        sign = 1 if least(other.top) > 0 else -1
        return self * _Ratio(sign * other.bottom, sign * other.top)

    def combined(self, other: "_Ratio", function: Callable[[Extent, Extent], Extent]) -> "_Ratio":
        a, b = self.bottom, other.bottom
        common = a if a == b else gcd(a, b) if isinstance(a, int) and isinstance(b, int) else 1
        return _Ratio(function(self.top * (b // common), other.top * (a // common)), a // common * b)

    def floor(self) -> "_Ratio":
        return _Ratio(self.top // self.bottom)

    def ceil(self) -> "_Ratio":
        return _Ratio(-(-self.top // self.bottom))

    def truncated(self) -> "_Ratio":
        return _Ratio(maximum(self.top, 0) // self.bottom - maximum(-self.top, 0) // self.bottom)

    def rounded(self) -> "_Ratio":
        """Ties go to even."""
        top, bottom = 2 * self.top + self.bottom, 2 * self.bottom
        return _Ratio(top // bottom - (1 - is_positive(top % bottom)) * (top // bottom % 2))

    def as_type(self, dtype: DType) -> Extent:
        return (self.is_nonzero() if dtype.kind == "b" else self.truncated()).top

    def is_nonzero(self) -> "_Ratio":
        return _Ratio(is_positive(abs(self.top)))


_ONE = _Ratio(1)

# Truth is 1 or 0.
_EXACT: dict[str, Callable[..., _Ratio]] = {
    "Add": _Ratio.__add__,
    "Sub": _Ratio.__sub__,
    "Mul": _Ratio.__mul__,
    "Div": _Ratio.__truediv__,
    "Neg": lambda a: _Ratio(-a.top, a.bottom),
    "Abs": lambda a: _Ratio(abs(a.top), a.bottom),
    "Max": lambda a, b: a.combined(b, maximum),
    "Min": lambda a, b: a.combined(b, minimum),
    "FloorMod": lambda a, b: a - b * (a / b).floor(),
    "TruncMod": lambda a, b: a - b * (a / b).truncated(),
    "Floor": _Ratio.floor,
    "Ceil": _Ratio.ceil,
    "Round": _Ratio.rounded,
    "Cast": lambda a: a,
    "Equal": lambda a, b: _ONE - (a - b).is_nonzero(),
    "Less": lambda a, b: _Ratio(is_positive((b - a).top)),
    "LessEqual": lambda a, b: _Ratio(1 - is_positive((a - b).top)),
    "Select": lambda condition, a, b: b + condition * (a - b),
}
_LOGIC: dict[str, Callable[..., _Ratio]] = {
    "BitAnd": _EXACT["Min"],
    "BitOr": _EXACT["Max"],
    "BitXor": lambda a, b: (a - b).is_nonzero(),
    "BitNot": lambda a: _ONE - a,
}


@dataclass(frozen=True, eq=False)
class _Float:
    exact: _Ratio
    computed: Array  # With an axis for each size.


def as_extents(value: Value) -> list[Extent] | None:
    """The elements of a small tensor of integers or truths that depends on nothing but the sizes."""
    numbers = _traced(value) if value.dtype.kind != "f" else None
    return None if numbers is None else list(numbers.flat)


def settled(value: Value) -> Value:
    """A constant, if the value is the same at all sizes. Otherwise the value itself."""
    try:
        numbers = _traced(value) if value.data is None else None
    except Unsupported:
        return value
    if numbers is None:
        return value
    found = [np.unique(n.computed if isinstance(n, _Float) else (least(n), most(n))) for n in numbers.flat]
    is_settled = all(len(values) == 1 for values in found)
    return constant(np.reshape(found, numbers.shape), value.dtype) if is_settled else value


def require_free_of_sizes(value: Value, what: str) -> None:
    """Refuses a value that the sizes decide, and not the data, in words that say so."""
    nodes = topological_order([value])
    is_data = any(x.data is None and not x.producer for node in nodes for x in node.inputs)
    total = 0 if is_data else sum(size.extent for size in sizes_in(*(node.op for node in nodes)))
    if isinstance(total, Dim):
        raise Undecided.of(f"its {what}", total)


def _traced(value: Value) -> Array | None:
    """An array of extents and of `_Float`s."""
    nodes = topological_order([value], known=lambda node: not _is_small(node))
    results = {y for node in nodes for y in node.outputs}
    leaves = {x: symbolic(x) for x in (value, *(x for node in nodes for x in node.inputs)) if x not in results}
    known = {x: numbers for x, numbers in leaves.items() if numbers is not None}
    if len(known) < len(leaves):
        return None
    trace = _Trace(sizes_in(*(n for numbers in known.values() for n in numbers.flat)))
    try:
        found = {x: _each(partial(trace.number, x.dtype), numbers) for x, numbers in known.items()}
        for node in nodes:
            found[node.output] = trace.results(node, [found[x] for x in node.inputs])
    except _Untraceable:
        return None
    return found[value]


def _is_small(node: Node) -> bool:
    values = (*node.inputs, *node.outputs)
    is_fixed = not is_sized(node.op, *(x.shape for x in values))
    return bool(node.inputs) and len(node.outputs) == 1 and is_fixed and all(x.size <= _LONGEST_LIST for x in values)


def _each(function: Callable[..., Any], *operands: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


class _Trace:
    def __init__(self, sizes: tuple[Size, ...]) -> None:
        self._sizes = sizes

    def number(self, dtype: DType, given: Extent | float) -> _Float | Extent:
        if dtype.kind != "f":
            return given if isinstance(given, Dim) else int(given)
        if isinstance(given, Dim):
            return _Float(_Ratio(given), self._table(given, dtype))
        if not isfinite(given):
            raise _Untraceable
        meant = Fraction(given).limit_denominator(_LARGEST_DENOMINATOR)
        return _Float(_Ratio(meant.numerator, meant.denominator), np.array(given, dtype))

    def results(self, node: Node, operands: list[Array]) -> Array:
        op = node.op
        if isinstance(op, ops.Pointwise):
            return _each(partial(self._apply, node), *operands)
        is_move = isinstance(op, ops.Reshape | ops.Transpose | ops.Broadcast | ops.Slice | ops.Concat | ops.Gather)
        is_exact = isinstance(op, ops.Reduce) and node.output.dtype.kind in "iu"
        results = op.evaluate_symbolic(*operands, dtype=node.output.dtype) if is_move or is_exact else None
        if results is None:
            raise _Untraceable
        return _each(partial(_held, node.output.dtype), results) if is_exact else results

    def _apply(self, node: Node, *numbers: _Float | Extent) -> _Float | Extent:
        dtype = node.output.dtype
        function = _EXACT.get(node.op.kind) or (_LOGIC.get(node.op.kind) if dtype.kind == "b" else None)
        if function is None:
            raise _Untraceable
        exact = function(*(n.exact if isinstance(n, _Float) else _Ratio(n) for n in numbers))
        whole = _held(dtype, exact.as_type(dtype)) if dtype.kind != "f" else 0
        if all(x.dtype.kind != "f" for x in (*node.inputs, node.output)):
            return whole
        pairs = zip(numbers, node.inputs, strict=True)
        tables = [n.computed if isinstance(n, _Float) else self._table(n, x.dtype) for n, x in pairs]
        if prod(np.broadcast_shapes(*(table.shape for table in tables))) > _LARGEST_TABLE:
            raise _Untraceable
        (computed,) = node.op.run(tables)
        return _Float(exact, computed) if dtype.kind == "f" else self._confirmed(whole, computed)

    def _confirmed(self, extent: Extent, computed: Array) -> Extent:
        if computed.min() == computed.max():
            return int(computed.min())
        differs = self._table(extent, computed.dtype) != computed
        if not differs.any():
            return extent
        place = zip(self._sizes, np.argwhere(differs)[0], differs.shape, strict=True)
        when = " and ".join(f"{size.name} is {size.values[k]}" for size, k, choices in place if choices > 1)
        hint = "give --size bounds and a step that leave this out (NAME=LEAST..MOST:STEP), or compute it in integers"
        raise Unsupported(f"it computes the extent {extent} in floats, whose rounding gives another when {when}", hint)

    def _table(self, extent: Extent, dtype: DType) -> Array:
        if not isinstance(extent, Dim):
            return np.array(extent, dtype)
        if prod(len(size.values) for size in extent.sizes) > _LARGEST_TABLE:
            raise _Untraceable
        axes = np.ix_(*(size.values if size in extent.sizes else [0] for size in self._sizes))
        return np.asarray(extent.evaluate(dict(zip(self._sizes, axes, strict=True))), dtype)


def _held(dtype: DType, extent: Extent) -> Extent:
    """A run would wrap an integer that its type does not hold."""
    if dtype.kind != "b" and not np.iinfo(dtype).min <= least(extent) <= most(extent) <= np.iinfo(dtype).max:
        raise _Untraceable
    return extent
