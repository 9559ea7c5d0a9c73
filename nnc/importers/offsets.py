"""Slices, ranges and shapes whose numbers come from the data.

They are traced as sums, since a length is often known although the ends are not, as in x[i : i + 1] inside a loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.counts import count
from nnc.importers.extents import as_extents
from nnc.importers.operands import cast, known, require_integers
from nnc.importers.worst_case import counted
from nnc.ir import (
    INT32,
    INT64,
    Array,
    Extent,
    Node,
    TensorType,
    Value,
    constant,
    divide_up,
    fixed,
    is_sized,
    least,
    limits,
    maximum,
    most,
    symbolic,
    topological_order,
)

_Element = tuple[Value, int]  # A tensor, and a place in it.
_LONGEST_LIST = 64  # Tracing takes an object for each element.


@dataclass(frozen=True)
class Offset:
    """A number: `amount`, plus each element of `terms` times its factor."""

    amount: Extent
    terms: tuple[tuple[_Element, Extent], ...] = ()

    @property
    def is_known(self) -> bool:
        return not self.terms

    def plus(self, other: "Offset") -> "Offset":
        factors = dict(self.terms)
        factors |= {element: factors.get(element, 0) + factor for element, factor in other.terms}
        return Offset(self.amount + other.amount, tuple(term for term in factors.items() if term[1] != 0))

    def times(self, factor: Extent) -> "Offset":
        terms = tuple((element, own * factor) for element, own in self.terms if factor != 0)
        return Offset(self.amount * factor, terms)

    def since(self, other: "Offset") -> Extent | None:
        """The difference, if it is known."""
        difference = self.plus(other.times(-1))
        return difference.amount if difference.is_known else None

    @property
    def value(self) -> Value:
        parts = [_scalar(*x) if factor == 1 else ops.Mul(_scalar(*x), factor) for x, factor in self.terms]
        return reduce(ops.Add, [*parts, constant(self.amount, INT64)] if self.amount != 0 or not parts else parts)


def offsets(operand: Value, what: str) -> list[Offset]:
    """The operand's elements, each traced back through sums, multiples and the operators on lists."""
    require_integers(operand, what)
    found: dict[Value, list[Offset]] = {}

    def traced(value: Value) -> list[Offset]:
        if value.data is not None:
            return [Offset(int(number)) for number in value.data.flat]
        if value not in found and (extents := as_extents(value)) is not None:
            found[value] = list(map(Offset, extents))
        return found.get(value) or [Offset(0, (((value, place), 1),)) for place in range(value.size)]

    for node in topological_order([operand], known=lambda node: not _is_traceable(node)):
        found[node.output] = _results(node, [traced(x) for x in node.inputs])
    return traced(operand)


def counted_extents(operand: Value, what: str) -> list[Extent]:
    """The extents of a result. A run fails if the data makes one negative."""

    def checked(number: Value) -> Extent:
        extent = counted(number)  # The same size as that of a range up to this number, which may be negative.
        count(number, extent)
        return extent

    return [n.amount if n.is_known else checked(n.value) for n in offsets(operand, what)]


def sliced(x: Value, axis: int, start: Offset | None, stop: Offset | None, step: int) -> Value:
    """Python's x[start:stop:step] along an axis, where the data decides one end or both."""
    ops.require(step != 0, "a slice cannot have the step 0")
    extent = x.shape[axis]
    if start and stop and step == 1 and (length := stop.since(start)) is not None and least(length) >= 0:
        return window(x, axis, start, length)
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(index: Offset | None, default: Extent) -> Value:
        if index is None:
            return constant(default, INT64)
        return ops.clip(ops.Where(ops.Less(index.value, 0), ops.Add(index.value, extent), index.value), low, high)

    first, end = clamped(start, low if step > 0 else high), clamped(stop, high if step > 0 else low)
    steps = ops.Max(_divided_up(ops.Sub(end, first), constant(step, INT64)), 0)
    if start is None or start.is_known:
        room = ops.Span.of(slice(start and start.amount, None, step), extent)
        return ops.slice_axes(x, {axis: ops.Span(room.start, count(steps, room.length), step)})
    return ops.Gather(axis)(x, ops.Add(ops.Mul(ops.arange(count(steps, divide_up(extent, abs(step)))), step), first))


def _divided_up(a: Value, b: Value) -> Value:
    """Of integers. A quotient below 0 may come out as 0."""
    return a if b.data == 1 else ops.Div(ops.Add(a, ops.Sub(b, ops.Sign(b))), b)


def window(x: Value, axis: int, start: Offset, length: Extent | None) -> Value:
    """A window that leaves x is an error at run time, where the frameworks would change the result's shape."""
    if length is None or least(length) < 0:
        hint = "if it comes from an input of the model, fix that with --constant NAME=VALUE"
        raise Unsupported("its length must be known at compile time, but depends on the data", hint)
    if least(length - x.shape[axis]) > 0:
        raise Unsupported(f"its length depends on the data: {length} elements do not fit in axis {axis} of {x.type}")
    first = start.value
    # Such a slice starts near the end, and stops near the beginning. It must not wrap around.
    is_backward = ops.And(ops.Less(first, 0), ops.Less(-length - 1, first))
    return ops.Gather(axis)(x, ops.Add(ops.Where(is_backward, x.shape[axis], first), ops.arange(length)))


def integer_range(start: Value, limit: Value, delta: Value) -> Value:
    start, limit, delta = (ops.reshape(x, ()) for x in (start, limit, delta))
    (first,), (end,), (step,) = offsets(start, "start"), offsets(limit, "limit"), offsets(delta, "step")
    ops.require(step != Offset(0), "its range never ends")
    span = end.plus(first.times(-1))
    if span.is_known and step.is_known and not least(step.amount) <= 0 <= most(step.amount):
        length = maximum(divide_up(span.amount, step.amount), 0)
    else:
        length = counted(_divided_up(span.value, step.value))
    result = TensorType((length,), start.dtype)
    steps = ops.arange(length, result.dtype)
    steps = steps if step == Offset(1) else ops.Mul(steps, cast(delta, result.dtype))
    return steps if first == Offset(0) else ops.Add(start, steps)


def _is_traceable(node: Node) -> bool:
    if not all(x.dtype in (INT32, INT64) for x in node.inputs):  # Narrower sums wrap around.
        return False
    if is_sized(node.op, *(x.shape for x in node.inputs)):
        return False
    if isinstance(node.op, ops.Cast):
        return node.output.dtype == INT64
    if node.op == ops.Mul:
        return any(symbolic(x) is not None for x in node.inputs)
    if isinstance(node.op, ops.Gather | ops.Slice):
        return node.inputs[0].size <= _LONGEST_LIST and all(x.data is not None for x in node.inputs[1:])
    return isinstance(node.op, ops.Reshape) or node.op in (ops.Concat(0), ops.Add, ops.Sub)


def _results(node: Node, operands: Sequence[list[Offset]]) -> list[Offset]:
    if isinstance(node.op, ops.Gather | ops.Slice):
        source, *indices = node.inputs
        picked = node.op(_places(source), *indices)
        return [operands[0][place] for place in known(picked, "indices").flat]
    if node.op not in (ops.Add, ops.Sub, ops.Mul):
        return [offset for operand in operands for offset in operand]
    places = np.broadcast(*map(_places, node.inputs))
    pairs = [(operands[0][j], operands[1][k]) for j, k in places]
    if node.op == ops.Mul:
        return [b.times(a.amount) if a.is_known else a.times(b.amount) for a, b in pairs]
    return [a.plus(b if node.op == ops.Add else b.times(-1)) for a, b in pairs]


def _places(x: Value) -> Array:
    return limits.arange(fixed(x.size)).reshape(x.type.largest_shape)


def _scalar(tensor: Value, place: int) -> Value:
    element = ops.slice_axes(ops.reshape(tensor, [-1]), {0: slice(place, place + 1)})
    return cast(ops.reshape(element, ()), INT64)
