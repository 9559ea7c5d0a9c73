"""Branches and loops, from functions that translate a body on given values. Every format builds them here."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from nnc import ops
from nnc.errors import Error, Unsupported
from nnc.importers.refusals import ProblemsInBody
from nnc.ir import BOOL, INT64, Array, DType, Node, TensorType, Value, constant
from nnc.ops import bodies
from nnc.ops.batching import stack_all
from nnc.ops.bodies import Carried

_log = logging.getLogger(__name__)

Body = Callable[[Sequence[Value]], Sequence[Value]]

_MOST_UNROLLED_STEPS = 1024
_MOST_QUIETLY_UNROLLED_STEPS = 16
_COUNTED_STEPS = (2**10, 2**20)  # How far to look for a loop's end: a short way first.
_MOST_STEPS = 2**31 - 1
_CONSTANT_HINT = "if that follows from an input of the model, fix it with --constant NAME=VALUE"


class UnshapedList(Value):
    """A list of tensors, kept as their stack, while it holds only zeros and their shape is not known."""

    def __init__(self, length: int, dtype: DType) -> None:
        super().__init__(TensorType((length, 0), dtype))

    def shaped(self, element: Sequence[int]) -> Value:
        return constant(np.broadcast_to(np.zeros((), self.dtype), (self.shape[0], *element)))


def as_condition(condition: Value) -> Value:
    ops.require(condition.size == 1, f"its condition {condition.type} is not one value")
    scalar = ops.reshape(condition, ())
    return scalar if scalar.dtype == BOOL else ops.Not(ops.Equal(scalar, 0))


def run_branch(condition: Value, operands: Sequence[Value], first: Body, second: Body) -> list[Value]:
    """Under a known condition, the other branch is not even translated."""
    condition = as_condition(condition)
    if condition.data is not None:
        return list((first if condition.data else second)(operands))
    inner = [bodies.stand_in(x) if x.data is None and _is_tensor(x) else x for x in operands]
    given = {placeholder: x for placeholder, x in zip(inner, operands, strict=True) if placeholder is not x}
    return join_branches(condition, given, first(inner), second(inner))


def join_branches(
    condition: Value, operands: dict[Value, Value], first: Sequence[Value], second: Sequence[Value]
) -> list[Value]:
    ops.require(len(first) == len(second), f"one branch has {len(first)} results and the other {len(second)}")
    pairs = [(_like(a, b), _like(b, a)) for a, b in zip(first, second, strict=True)]
    for a, b in pairs:
        if a is not b and not (_is_tensor(a) and _is_tensor(b)):
            raise Unsupported("the data chooses between two sequences", _CONSTANT_HINT)
        if a.type != b.type:
            reason = f"one branch gives {a.type} and the other {b.type}"
            raise Unsupported(f"its output shape depends on the data: {reason}", _CONSTANT_HINT)
    return bodies.branch(condition, operands, [a for a, _ in pairs], [b for _, b in pairs])


def run_while(condition: Body, body: Body, initial: Sequence[Value]) -> list[Value]:
    def step(carried: Sequence[Value]) -> list[Value]:
        results = body(carried[1:])
        ops.require(len(results) == len(initial), f"its body turns {len(initial)} values into {len(results)}")
        return [as_condition(condition(results)[0]), *results]

    return run_loop(step, [as_condition(condition(initial)[0]), *initial])[1:]


def run_loop(step: Body, initial: Sequence[Value], rows: int = 0) -> list[Value]:
    """Repeats `step` while the first value is true. It gives the next values, and then `rows` that are stacked.

    A loop whose body takes its shapes from the step's number is unrolled, if the number of steps is known.
    """
    if _is_false(initial[0]) and not rows:
        return list(initial)
    first = step([constant(True), *initial[1:]])
    try:
        return _as_loop(step, initial, first)
    except (Unsupported, ProblemsInBody) as reason:
        if (results := _unrolled(step, initial, first, reason)) is None:
            raise
        return results


def _as_loop(step: Body, initial: Sequence[Value], first: Sequence[Value]) -> list[Value]:
    initial = list(map(_like, initial, first))
    carried, results = _symbolic_step(step, initial, first)
    rows = results[len(initial) :]
    strides = {k: stride for k, each in carried.items() if (stride := _stride(each)) is not None}

    def counters(steps: int) -> dict[Value, Value]:
        return {carried[k].current: constant(_counted(initial[k], stride, steps)) for k, stride in strides.items()}

    steps = _count_steps(carried, counters)
    if steps is None:
        if rows:
            raise Unsupported("its output shape depends on the data, which decides the number of steps", _CONSTANT_HINT)
        ends = dict(zip(carried, bodies.loop(None, list(carried.values()), {}, [], [*initial, *first]), strict=True))
        return [ends.get(k, value) for k, value in enumerate(initial)]
    if steps == 0:
        return [*initial, *(constant(np.empty((0, *row.shape), row.dtype)) for row in rows)]
    if steps == 1:
        return [*first[: len(initial)], *(ops.unsqueeze(row, [0]) for row in first[len(initial) :])]
    kept = {k: each for k, each in carried.items() if k and k not in strides}
    _require_whole_windows([*(each.next for each in kept.values()), *rows], carried, counters(steps))
    built = bodies.loop(steps, list(kept.values()), counters(steps), rows)
    ends = dict(zip(kept, built, strict=False)) | {0: constant(False)}
    ends |= {k: constant(_counted(initial[k], stride, steps + 1)[-1]) for k, stride in strides.items()}
    return [*(ends.get(k, value) for k, value in enumerate(initial)), *built[len(kept) :]]


def _symbolic_step(
    step: Body, initial: Sequence[Value], first: Sequence[Value]
) -> tuple[dict[int, Carried], Sequence[Value]]:
    """A step on placeholders for just the values that change, so that weights and shapes stay constants."""
    changing = {0, *(k for k, value in enumerate(initial) if not bodies.is_same(value, first[k]))}
    while True:
        if not all(_is_tensor(initial[k]) for k in changing):
            raise Unsupported("it carries a sequence from step to step")
        current = [bodies.stand_in(value) if k in changing else value for k, value in enumerate(initial)]
        results = step([constant(True), *current[1:]])
        if changing >= (changed := {k for k, value in enumerate(current) if not bodies.is_same(value, results[k])}):
            break
        changing |= changed
    for k in changing:
        if results[k].type != initial[k].type:
            change = f"{initial[k].type} becomes {results[k].type}"
            raise Unsupported(f"its output shape depends on the number of steps: {change}", _CONSTANT_HINT)
    return {k: Carried(initial[k], current[k], results[k]) for k in sorted(changing)}, results


def _stride(carried: Carried) -> Array | None:
    """What a step adds, if this is a counter from a known start."""
    node = carried.next.producer
    if node is None or carried.initial.data is None or carried.initial.size != 1 or carried.initial.dtype.kind != "i":
        return None
    if node.op in (ops.Add, ops.Sub) and node.inputs[0] is carried.current and node.inputs[1].data is not None:
        return node.inputs[1].data if node.op == ops.Add else -node.inputs[1].data
    return node.inputs[0].data if node.op == ops.Add and node.inputs[1] is carried.current else None


def _counted(start: Value, stride: Array, steps: int) -> Array:
    assert start.data is not None
    counts: Array = start.data.reshape(1) + stride.reshape(1) * np.arange(steps).astype(start.dtype)
    return counts.reshape(-1, *start.shape)


def _count_steps(carried: dict[int, Carried], counters: Callable[[int], dict[Value, Value]]) -> int | None:
    """The number of steps, if the condition follows from the counters alone."""
    starts, _, continues = carried[0]
    if starts.data is None or not starts.data:
        return None if starts.data is None else 0
    if continues.data is not None:
        ops.require(not continues.data, "its condition is always true, so it never ends")
        return 1
    currents = {each.current for each in carried.values()}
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


def _require_whole_windows(results: Sequence[Value], carried: dict[int, Carried], counts: dict[Value, Value]) -> None:
    """A slice that leaves its tensor, as the last block of a signal may, is shorter at that step."""
    currents = {each.current for each in carried.values()}
    for node in bodies.nodes_inside(results, currents):
        if isinstance(node.op, ops.Gather):
            extent, indices = node.inputs[0].shape[node.op.axis], node.inputs[1]
            table = stack_all(bodies.nodes_inside([indices], currents), counts, currents).get(indices)
            if table and table.data is not None and ((table.data < -extent) | (table.data >= extent)).any():
                hint = "pad the tensor, so that every step reads as much of it"
                raise Unsupported(f"at some step, a slice or an index leaves {node.inputs[0].type}", hint)


def _unrolled(step: Body, initial: Sequence[Value], first: Sequence[Value], reason: Error) -> list[Value] | None:
    if initial[0].data is None or _is_false(initial[0]):
        return None
    steps = [first]
    while not _is_false(steps[-1][0]):
        if steps[-1][0].data is None or len(steps) == _MOST_UNROLLED_STEPS:
            return None
        steps.append(step(steps[-1][: len(initial)]))
    if len(steps) > _MOST_QUIETLY_UNROLLED_STEPS:
        _log.warning("unrolled a loop of %d steps, because on a step that is not known, %s", len(steps), reason.message)
    columns = zip(*(results[len(initial) :] for results in steps), strict=True)
    return [*steps[-1][: len(initial)], *(ops.concat([ops.unsqueeze(row, [0]) for row in rows], 0) for rows in columns)]


def _like(value: Value, other: Value) -> Value:
    return value.shaped(other.shape[1:]) if isinstance(value, UnshapedList) and _is_tensor(other) else value


def _is_tensor(value: Value) -> bool:
    """Importers pass other things between layers, such as sequences, as subclasses."""
    return type(value) is Value


def _is_false(condition: Value) -> bool:
    return condition.data is not None and not condition.data
