"""The table of converters, and what those of several families need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast, known, known_extents
from nnc.importers.source import Converter
from nnc.ir import Extent, Value, fixed, is_positive, is_sized, maximum, minimum
from nnc.ops import Window, require

C = TypeVar("C", bound=Converter)

# By operator, and then by the first opset that the converter serves.
CONVERTERS: dict[str, dict[int, Converter]] = {}

T = TypeVar("T")
Ints = Sequence[int]

# Whether the odd element of the padding goes first; None where the padding is not computed.
_EXTRA_BEFORE = {"NOTSET": None, "VALID": None, "SAME_UPPER": False, "SAME_LOWER": True}


def converts(operator: str, since: int = 1) -> Callable[[C], C]:
    def register(converter: C) -> C:
        CONVERTERS.setdefault(operator, {})[since] = converter
        return converter

    return register


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        raise Unsupported(f"its {what} {name!r} is none of {', '.join(choices)}")
    return choices[name]


def listed_ints(operand: Value | None, attribute: Ints | None, what: str) -> list[int] | None:
    """A list that early opsets give as an attribute, and later ones as an input."""
    listed = listed_extents(operand, attribute, what)
    return None if listed is None else list(map(fixed, listed))


def listed_extents(operand: Value | None, attribute: Ints | None, what: str) -> list[Extent] | None:
    if operand is None:
        return None if attribute is None else list(attribute)
    ops.require(attribute is None, f"it has its {what} both as an input and as an attribute")
    return known_extents(operand, what)


def scalar(x: Value, what: str) -> Value:
    ops.require(x.size == 1, f"its {what} must be a single value, not {x.type}")
    return ops.reshape(x, ())


def known_int(x: Value, what: str) -> int:
    return int(known(scalar(x, what), what))


def distinct_axes(axes: Ints, rank: int) -> list[int]:
    normal = [ops.normalize_axis(axis, rank) for axis in axes]
    ops.require(len(set(normal)) == len(normal), f"its axes {list(axes)} repeat")
    return normal


def before_and_after(pads: Sequence[Extent], rank: int) -> list[tuple[Extent, Extent]]:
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


def extra_goes_before(auto_pad: str) -> bool | None:
    return choose("auto_pad", auto_pad or "NOTSET", _EXTRA_BEFORE)


def stated_window(kernel: Sequence[Extent], strides: Ints, dilations: Ints, pads: Ints) -> Window:
    return Window.of(kernel, strides or None, dilations or None, before_and_after(pads, len(kernel)) if pads else None)


def auto_padded(window: Window, extents: Sequence[Extent], auto_pad: str) -> Window:
    require(window.rank == len(extents), f"its {window.rank}-D window does not fit {len(extents)} spatial axes")
    extra_before = extra_goes_before(auto_pad)
    padded = window if extra_before is None else window.same_padded(extents, extra_before)
    agrees = not window.is_padded or (padded == window and auto_pad != "VALID")
    require(agrees, f"its pads contradict auto_pad={auto_pad}")
    return padded


def rounded_up(window: Window, extents: Sequence[Extent]) -> Window:
    """Ceil mode: a last window may overhang the end, provided that it starts before the input ends."""
    pads = []
    for extent, span, stride, (before, after) in zip(extents, window.spans, window.strides, window.pads, strict=True):
        last_start = -((span - extent - before - after) // stride) * stride
        last_start -= stride * is_positive(last_start - before - extent + 1)
        reached = maximum(last_start + span - before - extent, 0)
        steady = minimum(after + stride - 1, span - 1)  # Kernels are faster with padding that all sizes share.
        is_same = (before + extent + steady - span) // stride * stride == last_start
        pads.append((before, steady if is_sized(reached) and is_same else reached))
    return replace(window, pads=tuple(pads))
