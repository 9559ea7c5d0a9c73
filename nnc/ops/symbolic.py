"""Elementwise functions of extents, so that a model's arithmetic on shapes is done at compile time."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnc.ir import Array, DType, Extent, fixed, least, maximum, minimum, most


def _divide(a: Extent, b: Extent) -> Extent | None:
    """Towards zero."""
    return maximum(a, 0) // b - maximum(-a, 0) // b if least(b) > 0 else None


def _equal(a: Extent, b: Extent) -> bool | None:
    return True if a == b else None if least(a - b) <= 0 <= most(a - b) else False


def _remainder(a: Extent, b: Extent) -> Extent | None:
    return None if (quotient := _divide(a, b)) is None else a - b * quotient


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "max": maximum,
    "min": minimum,
    "div": _divide,
    "floor_mod": lambda a, b: a % b if least(b) > 0 else None,
    "trunc_mod": _remainder,
    "pow": lambda a, b: a * a if fixed(b) == 2 else None,
    "equal": _equal,
    "less": operator.lt,
    "less_equal": operator.le,
    **dict.fromkeys(("cast", "floor", "ceil", "round"), lambda a: a),
}


def on_extents(name: str, operands: Sequence[Array], dtype: DType) -> Array | None:
    """None where no extent expresses the result. Floats take part while they are whole numbers."""
    function = bool if name == "cast" and dtype.kind == "b" else _FUNCTIONS.get(name)

    def apply(*numbers: Any) -> Any:
        if function is None or any(isinstance(n, float) and not n.is_integer() for n in numbers):
            return None
        whole = [int(n) if isinstance(n, float) else n for n in numbers]
        if name == "div" and dtype.kind == "f" and _remainder(*whole) != 0:
            return None
        return function(*whole)

    results = np.asarray(np.frompyfunc(apply, len(operands), 1)(*operands), object)
    return None if any(n is None for n in results.flat) else results
