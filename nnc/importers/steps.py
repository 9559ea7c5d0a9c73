"""How many steps a loop takes, where that follows from its counters and not from the data."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from nnc import ops
from nnc.errors import Error, Unsupported
from nnc.importers.extents import as_extents
from nnc.importers.offsets import offsets
from nnc.ir import (
    INT32,
    INT64,
    Array,
    Extent,
    Node,
    Value,
    constant,
    divide_up,
    is_sized,
    maximum,
    minimum,
    most,
    symbolic,
)
from nnc.ops import bodies
from nnc.ops.batching import stack_all
from nnc.ops.bodies import Carried

_COUNTED_STEPS = (2**10, 2**20)  # How far to look for a loop's end: a short way first.
_MOST_STEPS = 2**31 - 1


class Counters:
    """The carried integers that start without the data, and to which every step adds the same."""

    def __init__(self, carried: dict[int, Carried]) -> None:
        self._carried = carried
        self.strides = {k: stride for k, each in carried.items() if (stride := _stride(each)) is not None}

    def stacks(self, steps: Extent) -> dict[Value, Value]:
        """For each one's placeholder, its values at all steps."""
        return {self._carried[k].current: self._stack(k, steps) for k in self.strides}

    def after(self, k: int, steps: Extent) -> Value:
        start = self._carried[k].initial
        return ops.Add(start, ops.Mul(constant(steps, start.dtype), self.strides[k].reshape(())))

    def _stack(self, k: int, steps: Extent) -> Value:
        start, stride = self._carried[k].initial, self.strides[k].reshape(())
        if start.data is not None and isinstance(steps, int):
            counts = constant(start.data.reshape(1) + stride * np.arange(steps).astype(start.dtype))
        else:
            counts = ops.arange(steps, start.dtype)
            counts = counts if stride == 1 else ops.Mul(counts, stride)
            counts = counts if start.data == 0 else ops.Add(counts, ops.reshape(start, ()))
        return ops.reshape(counts, (steps, *start.shape))

    def steps(self) -> Extent | None:
        """The first carried value is the loop's condition."""
        begins, _, continues = self._carried[0]
        if (first := as_extents(begins)) is None or first == [0]:
            return None if first is None else 0
        if continues.data is not None:
            ops.require(not continues.data, "its condition is always true, so it never ends")
            return first[0]
        if (solved := self._solved(continues)) is not None and is_sized(solved, first):
            steps = first[0] * maximum(solved, 1)
            steps = plain if (plain := maximum(solved, 0)) == steps else steps
            return steps if most(steps) <= _MOST_STEPS else None
        return _searched(self._carried, self.stacks) if first == [1] else None

    def _solved(self, condition: Value) -> Extent | None:
        """The step after which a conjunction of bounds on the counters is false. It may be 0 or less."""
        ends: list[Extent] = []
        pending = [condition]
        while pending:
            if (node := (part := pending.pop()).producer) and (node.op == ops.And or isinstance(node.op, ops.Reshape)):
                pending += node.inputs
            elif node and (end := self._end(node)) is not None:
                ends.append(end)
            elif as_extents(part) != [1]:
                return None
        return reduce(minimum, ends) if ends else None

    def _end(self, bound: Node) -> Extent | None:
        if bound.op not in (ops.Less, ops.LessEqual) or bound.inputs[0].dtype not in (INT32, INT64):
            return None
        (low,), (high,) = (offsets(x, "bound") for x in bound.inputs)
        gap = high.plus(low.times(-1))
        counters = {self._carried[k].current: k for k in self.strides}
        room, loss = gap.amount + (bound.op == ops.LessEqual), 0
        for (value, _), factor in gap.terms:
            if value not in counters or not isinstance(factor, int):
                return None
            room += factor * offsets(self._carried[counters[value]].initial, "start")[0].amount
            loss -= factor * int(self.strides[counters[value]].item())
        return divide_up(room, loss) + 1 if loss > 0 else None


def _stride(carried: Carried) -> Array | None:
    node, start = carried.next.producer, carried.initial
    if node is None or symbolic(start) is None or start.size != 1 or start.dtype.kind != "i":
        return None
    if node.op in (ops.Add, ops.Sub) and node.inputs[0] is carried.current and node.inputs[1].data is not None:
        return node.inputs[1].data if node.op == ops.Add else -node.inputs[1].data
    return node.inputs[0].data if node.op == ops.Add and node.inputs[1] is carried.current else None


def _searched(carried: dict[int, Carried], counters: Callable[[int], dict[Value, Value]]) -> int | None:
    """Tabulates a condition of any form that holds at first."""
    continues, currents = carried[0].next, {each.current for each in carried.values()}
    nodes = bodies.nodes_inside([continues], currents)
    for steps in _COUNTED_STEPS:
        try:
            table = stack_all(nodes, counters(steps), currents).get(continues)
        except Error:  # The condition looks something up, and cannot do so past the loop's end.
            return None
        if table is None or table.data is None:
            return None
        if not table.data.all():
            return int(table.data.argmin()) + 1
    if _continues_at(_MOST_STEPS, continues, nodes, carried):
        hint = "if the file is not damaged, give the loop a condition that can end it"
        raise Unsupported(f"it runs for more than {_MOST_STEPS:,} steps, whatever the inputs", hint)
    return None


def _continues_at(step: int, continues: Value, nodes: Sequence[Node], carried: dict[int, Carried]) -> bool:
    """Whether a condition that holds at first surely holds up to `step`. Bounds on counters do, if they hold there."""
    counters = {
        each.current: constant((each.initial.data + stride * step).reshape(1, *each.initial.shape))
        for each in carried.values()
        if each.initial.data is not None and each.initial.dtype == INT64 and (stride := _stride(each)) is not None
    }
    if not all(node.op in (ops.Add, ops.And, ops.Less) or isinstance(node.op, ops.Reshape) for node in nodes):
        return False
    table = stack_all(nodes, counters, {each.current for each in carried.values()}).get(continues)
    return table is not None and table.data is not None and bool(table.data.all())
