"""What the converters of several families need."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast, known, known_ints
from nnc.ir import Value

T = TypeVar("T")
Ints = Sequence[int]


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        raise Unsupported(f"its {what} {name!r} is none of {', '.join(choices)}")
    return choices[name]


def listed_ints(operand: Value | None, attribute: Ints | None, what: str) -> list[int] | None:
    """A list that early opsets give as an attribute, and later ones as an input."""
    if operand is None:
        return None if attribute is None else list(attribute)
    ops.require(attribute is None, f"it has its {what} both as an input and as an attribute")
    return known_ints(operand, what)


def scalar(x: Value, what: str) -> Value:
    ops.require(x.size == 1, f"its {what} must be a single value, not {x.type}")
    return ops.reshape(x, ())


def known_int(x: Value, what: str) -> int:
    return int(known(scalar(x, what), what))


def distinct_axes(axes: Ints, rank: int) -> list[int]:
    normal = [ops.normalize_axis(axis, rank) for axis in axes]
    ops.require(len(set(normal)) == len(normal), f"its axes {list(axes)} repeat")
    return normal


def before_and_after(pads: Ints, rank: int) -> list[tuple[int, int]]:
    """ONNX lists every axis's start, and then every axis's end."""
    ops.require(len(pads) == 2 * rank, f"its pads {list(pads)} do not fit {rank} axes")
    return list(zip(pads[:rank], pads[rank:], strict=True))


def floating(x: Value) -> Value:
    return x if x.dtype.kind == "f" else cast(x, np.dtype(np.float64))


def along(axis: int, rank: int) -> list[int]:
    """The shape that lays a vector along one axis, for broadcasting."""
    return [-1 if k == axis else 1 for k in range(rank)]


def spatial_axes(x: Value) -> tuple[int, ...]:
    ops.require(x.rank >= 3, f"expected [batch, channels, *spatial], not {x.type}")
    return tuple(range(2, x.rank))


def to_front(axis: int, rank: int) -> tuple[int, ...]:
    """The permutation that makes an axis the first."""
    first = ops.normalize_axis(axis, rank)
    return (first, *(other for other in range(rank) if other != first))
