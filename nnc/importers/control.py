"""Branches and loops, from functions that translate a body on given values. Every format builds them here."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from math import prod

from nnc import ops
from nnc.errors import Error, Unsupported
from nnc.importers.counts import count, counting
from nnc.importers.extents import as_extents, require_free_of_sizes, settled
from nnc.importers.generator import drawing_at_each_step
from nnc.importers.refusals import ProblemsInBody
from nnc.importers.steps import Counters
from nnc.ir import (
    BOOL,
    INT32,
    INT64,
    DType,
    Extent,
    Size,
    TensorType,
    Value,
    constant,
    empty,
    least,
    maximum,
    most,
    symbolic,
)
from nnc.ops import bodies
from nnc.ops.batching import stack_all
from nnc.ops.bodies import Carried

_log = logging.getLogger(__name__)

Body = Callable[[Sequence[Value]], Sequence[Value]]

_MOST_UNROLLED_STEPS = 1024
_MOST_QUIETLY_UNROLLED_STEPS = 16
_CONSTANT_HINT = "if that follows from an input of the model, fix it with --constant NAME=VALUE"


class UnshapedList(Value):
    """A list of tensors, kept as their stack, while it holds only zeros and their shape is not known."""

    def __init__(self, length: Extent, dtype: DType) -> None:
        super().__init__(TensorType((length, 0), dtype))

    def shaped(self, element: Sequence[Extent]) -> Value:
        return ops.broadcast_to(constant(0, self.dtype), (self.shape[0], *element))


class _Varies(Unsupported):
    """A shape depends on what a body computes. A body's tensors have their sizes before it runs."""


class _AnyBounds(dict[str, Size]):
    """Lets every count be made, to find out whether a body has any."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Size:
        return Size(name, 0, 2)


@contextmanager
def _without_counts() -> Iterator[None]:
    with counting(_AnyBounds()) as counts:
        try:
            yield
        except Error:
            if not counts.found:
                raise
    if counts.found:
        raise _Varies(f"the length of {next(iter(counts.found)).name!r} can change from step to step", _CONSTANT_HINT)


def as_condition(condition: Value) -> Value:
    ops.require(condition.size == 1, f"its condition {condition.type} is not one value")
    scalar = ops.reshape(condition, ())
    return settled(scalar if scalar.dtype == BOOL else ops.Not(ops.Equal(scalar, 0)))


def run_branch(condition: Value, operands: Sequence[Value], first: Body, second: Body) -> list[Value]:
    """Under a known condition, the other branch is not even translated."""
    condition = as_condition(condition)
    if condition.data is not None:
        return list((first if condition.data else second)(operands))
    inner = [bodies.stand_in(x) if _is_data(x) else x for x in operands]
    given = {placeholder: x for placeholder, x in zip(inner, operands, strict=True) if placeholder is not x}
    try:
        with _without_counts():
            sides = first(inner), second(inner)
    except _Varies:  # The data decides a shape inside a branch. Then both run.
        pairs = _paired(condition, first(operands), second(operands))
        chosen = [a if a is b else ops.Where(condition, a, b) for a, b in starmap(_of_one_shape, pairs)]
    else:
        pairs = _paired(condition, *sides)
        alike = list(starmap(_of_one_shape, pairs))
        chosen = bodies.branch(condition, given, [a for a, _ in alike], [b for _, b in alike])
    return [_of_true_shape(y, condition, a, b) for y, (a, b) in zip(chosen, pairs, strict=True)]


def join_branches(
    condition: Value, operands: dict[Value, Value], first: Sequence[Value], second: Sequence[Value]
) -> list[Value]:
    pairs = _paired(condition, first, second)
    for a, b in pairs:
        if a.shape != b.shape:
            raise _Varies(_difference(a, b), _CONSTANT_HINT)
    return bodies.branch(condition, operands, [a for a, _ in pairs], [b for _, b in pairs])


def _paired(condition: Value, first: Sequence[Value], second: Sequence[Value]) -> list[tuple[Value, Value]]:
    ops.require(len(first) == len(second), f"one branch has {len(first)} results and the other {len(second)}")
    pairs = [(_like(a, b), _like(b, a)) for a, b in zip(first, second, strict=True)]
    for a, b in pairs:
        if a is not b and not (_is_tensor(a) and _is_tensor(b)):
            raise Unsupported("the data chooses between two sequences", _CONSTANT_HINT)
        if (a.rank, a.dtype) != (b.rank, b.dtype):
            require_free_of_sizes(condition, f"choice between {a.type} and {b.type}")
            raise Unsupported(_difference(a, b), _CONSTANT_HINT)
    return pairs


def _difference(a: Value, b: Value) -> str:
    return f"its output shape depends on the data: one branch gives {a.type} and the other {b.type}"


def _of_one_shape(a: Value, b: Value) -> tuple[Value, Value]:
    """Results whose shapes differ are flattened, and padded to one length."""
    if a.shape == b.shape:
        return a, b
    length = maximum(a.size, b.size)
    first, second = (ops.pad(ops.reshape(x, [x.size]), [(0, length - x.size)]) for x in (a, b))
    return first, second


def _of_true_shape(chosen: Value, condition: Value, a: Value, b: Value) -> Value:
    if a.shape == b.shape:
        return chosen
    truth = as_extents(condition)

    def extent(m: Extent, n: Extent) -> Extent:
        if truth or m == n:
            return n + (truth or [0])[0] * (m - n)
        return count(ops.Where(condition, constant(m, INT64), n), max(most(m), most(n)))

    shape = tuple(map(extent, a.shape, b.shape))
    return ops.reshape(ops.Gather(0)(chosen, ops.arange(prod(shape), INT32)), shape)


def run_while(condition: Body, body: Body, initial: Sequence[Value]) -> list[Value]:
    def step(carried: Sequence[Value]) -> list[Value]:
        results = body(carried[1:])
        ops.require(len(results) == len(initial), f"its body turns {len(initial)} values into {len(results)}")
        return [as_condition(condition(results)[0]), *results]

    return run_loop(step, [as_condition(condition(initial)[0]), *initial])[1:]


@drawing_at_each_step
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
    counters = Counters(carried)
    steps = counters.steps()
    if steps is None:
        if rows:
            raise Unsupported("its output shape depends on the data, which decides the number of steps", _CONSTANT_HINT)
        ends = dict(zip(carried, bodies.loop(None, list(carried.values()), {}, [], [*initial, *first]), strict=True))
        return [ends.get(k, value) for k, value in enumerate(initial)]
    if steps == 0:
        return [*initial, *(empty(row.type.with_shape((0, *row.shape))) for row in rows)]
    if steps == 1:
        return [*first[: len(initial)], *(ops.unsqueeze(row, [0]) for row in first[len(initial) :])]
    kept = {k: each for k, each in carried.items() if k and k not in counters.strides}
    _require_whole_windows([*(each.next for each in kept.values()), *rows], carried, counters.stacks(steps))
    built = bodies.loop(
        steps, list(kept.values()), counters.stacks(steps), rows, None if least(steps) else [*initial, *first]
    )
    ends = dict(zip(kept, built, strict=False)) | {0: constant(False)}
    ends |= {k: counters.after(k, steps) for k in counters.strides}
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
        with _without_counts():
            results = step([constant(True), *current[1:]])
        if changing >= (changed := {k for k, value in enumerate(current) if not bodies.is_same(value, results[k])}):
            break
        changing |= changed
    for k in changing:
        if results[k].type != initial[k].type:
            change = f"{initial[k].type} becomes {results[k].type}"
            raise Unsupported(f"its output shape depends on the number of steps: {change}", _CONSTANT_HINT)
    return {k: Carried(initial[k], current[k], results[k]) for k in sorted(changing)}, results


def _require_whole_windows(results: Sequence[Value], carried: dict[int, Carried], counts: dict[Value, Value]) -> None:
    """A slice that leaves its tensor, as the last block of a signal may, is shorter at that step."""
    currents = {each.current for each in carried.values()}
    for node in bodies.nodes_inside(results, currents):
        if isinstance(node.op, ops.Gather):
            extent, indices = most(node.inputs[0].shape[node.op.axis]), node.inputs[1]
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


def _is_data(value: Value) -> bool:
    """Constants and extents stay what they are inside a body, so that its shapes can follow from them."""
    return _is_tensor(value) and value.data is None and symbolic(value) is None


def _is_false(condition: Value) -> bool:
    return condition.data is not None and not condition.data
