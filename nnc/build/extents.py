"""Extents in a manifest. One that depends on the sizes is a list of terms, each a coefficient followed by its factors.

A factor is the index of a size, which stands for size // step, or a function's name with its two operands.
"""

import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from nnc.ir import Dim, Extent, Size, maximum, minimum
from nnc.ir.dims import Call

_FUNCTIONS: dict[str, Callable[[Extent, Extent], Extent]] = {
    "floor_divide": operator.floordiv,
    "least": minimum,
    "greatest": maximum,
}


def extent_to_json(extent: Extent, sizes: Sequence[Size]) -> Any:
    def factor(x: Size | Call) -> Any:
        if isinstance(x, Size):
            return sizes.index(x)
        return [x.function, extent_to_json(x.a, sizes), extent_to_json(x.b, sizes)]

    return [[c, *map(factor, monomial)] for monomial, c in extent.terms] if isinstance(extent, Dim) else extent


def extent_from_json(stored: Any, sizes: Sequence[Size]) -> Extent:
    def factor(x: Any) -> Extent:
        if isinstance(x, int):
            return sizes[x].extent // sizes[x].step
        function, a, b = x
        return _FUNCTIONS[function](extent_from_json(a, sizes), extent_from_json(b, sizes))

    if not isinstance(stored, list):
        return operator.index(stored)
    return sum(operator.index(c) * prod(map(factor, factors)) for c, *factors in stored)
