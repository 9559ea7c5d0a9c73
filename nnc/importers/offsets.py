"""Slices and ranges that start where the data says, as x[i : i + 1] does in a loop, but whose length is known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast, known, require_integers
from nnc.ir import INT32, INT64, Node, TensorType, Value, constant, limits, topological_order

_Element = tuple[Value, int]  # A tensor, and a place in it.
_LONGEST_LIST = 64  # Tracing takes an object for each element.


@dataclass(frozen=True)
class Offset:
    """A number: `amount`, plus each element of `terms` times its factor."""

    amount: int
    terms: tuple[tuple[_Element, int], ...] = ()

    @property
    def is_known(self) -> bool:
        return not self.terms

    def plus(self, other: "Offset") -> "Offset":
        factors = Counter(dict(self.terms))
        factors.update(dict(other.terms))
        return Offset(self.amount + other.amount, tuple(term for term in factors.items() if term[1]))

    def times(self, factor: int) -> "Offset":
        return Offset(self.amount * factor, tuple((element, own * factor) for element, own in self.terms if factor))

    def since(self, other: "Offset") -> int | None:
        """The difference, if it is known."""
        difference = self.plus(other.times(-1))
        return difference.amount if difference.is_known else None

    @property
    def value(self) -> Value:
        parts = [_scalar(*x) if factor == 1 else ops.Mul(_scalar(*x), factor) for x, factor in self.terms]
        return reduce(ops.Add, [*parts, constant(self.amount, INT64)] if self.amount or not parts else parts)


def offsets(operand: Value, what: str) -> list[Offset]:
    """The operand's elements, each traced back through sums, multiples and the operators on lists."""
    require_integers(operand, what)
    found: dict[Value, list[Offset]] = {}

    def traced(value: Value) -> list[Offset]:
        if value.data is not None:
            return [Offset(int(number)) for number in value.data.flat]
        return found.get(value) or [Offset(0, (((value, place), 1),)) for place in range(value.size)]

    for node in topological_order([operand], known=lambda node: not _is_traceable(node)):
        found[node.output] = _results(node, [traced(x) for x in node.inputs])
    return traced(operand)


def window(x: Value, axis: int, start: Offset, length: int | None) -> Value:
    """A window that leaves x is an error at run time, where the frameworks would change the result's shape."""
    if length is None or length < 0:
        hint = "if it comes from an input of the model, fix that with --constant NAME=VALUE"
        raise Unsupported("its length must be known at compile time, but depends on the data", hint)
    if length > x.shape[axis]:
        raise Unsupported(f"its length depends on the data: {length} elements do not fit in axis {axis} of {x.type}")
    first = start.value
    # Such a slice starts near the end, and stops near the beginning. It must not wrap around.
    is_backward = ops.And(ops.Less(first, 0), ops.Less(-length - 1, first))
    return ops.Gather(axis)(x, ops.Add(ops.Where(is_backward, x.shape[axis], first), limits.arange(length, INT64)))


def moving_range(start: Value, limit: Value, delta: Value) -> Value | None:
    """Integers from a start that depends on the data. None for any other range, or if their count does too."""
    if start.data is not None or start.dtype not in (INT32, INT64):
        return None
    (first,), (end,) = offsets(start, "start"), offsets(limit, "limit")
    if (length := end.since(first)) is None:
        return None
    step = int(known(delta, "step").item())
    ops.require(step != 0, "its range never ends")
    result = TensorType((max(-(-length // step), 0),), start.dtype)
    return ops.Add(ops.reshape(start, ()), constant(limits.arange(result.size) * step, result.dtype))


def _is_traceable(node: Node) -> bool:
    if not all(x.dtype in (INT32, INT64) for x in node.inputs):  # Narrower sums wrap around.
        return False
    if isinstance(node.op, ops.Cast):
        return node.output.dtype == INT64
    if node.op == ops.Mul:
        return any(x.data is not None for x in node.inputs)
    if isinstance(node.op, ops.Gather | ops.Slice):
        return node.inputs[0].size <= _LONGEST_LIST and all(x.data is not None for x in node.inputs[1:])
    return isinstance(node.op, ops.Reshape) or node.op in (ops.Concat(0), ops.Add, ops.Sub)


def _results(node: Node, operands: Sequence[list[Offset]]) -> list[Offset]:
    if isinstance(node.op, ops.Gather | ops.Slice):
        source, *indices = node.inputs
        picked = node.op(limits.arange(source.size).reshape(source.shape), *indices)
        return [operands[0][place] for place in known(picked, "indices").flat]
    if node.op not in (ops.Add, ops.Sub, ops.Mul):
        return [offset for operand in operands for offset in operand]
    places = np.broadcast(*(limits.arange(x.size).reshape(x.shape) for x in node.inputs))
    pairs = [(operands[0][j], operands[1][k]) for j, k in places]
    if node.op == ops.Mul:
        return [b.times(a.amount) if a.is_known else a.times(b.amount) for a, b in pairs]
    return [a.plus(b if node.op == ops.Add else b.times(-1)) for a, b in pairs]


def _scalar(tensor: Value, place: int) -> Value:
    element = ops.slice_axes(ops.reshape(tensor, [-1]), {0: slice(place, place + 1)})
    return cast(ops.reshape(element, ()), INT64)
