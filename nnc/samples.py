"""Seeded inputs, for when the user gives none."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nnc.ir import Array, Graph, Node, Port, Value
from nnc.ops import Broadcast, Cast, Concat, Gather, Reshape, Slice, Transpose

_KEEP_VALUES = (Broadcast, Cast, Concat, Reshape, Slice, Transpose)


def varied_inputs(graph: Graph, seed: int) -> list[Array]:
    """Inputs that exercise as much as they can: both signs, whole integer ranges, every row of a table."""
    random = np.random.default_rng(seed)
    return [np.asarray(_varied(value, random), value.dtype) for value in graph.inputs]


def safe_inputs(ports: Sequence[Port], seed: int) -> list[Array]:
    """Inputs that nearly every model accepts: floats in (0, 1], and zeros and ones for the rest."""
    random = np.random.default_rng(seed)
    return [
        np.asarray(1 - random.random(p.shape) if p.dtype.kind == "f" else random.integers(0, 2, p.shape), p.dtype)
        for p in ports
    ]


def runs_to_check(graph: Graph) -> int:
    """Consecutive runs that a check needs: by the third, each of an instance's two blocks of state has been reused."""
    return 3 if graph.state else 1


def last_of_runs(run: Callable[[list[Array]], list[Array]], arrays: list[Array], runs: int) -> list[Array]:
    for _ in range(runs - 1):
        run(arrays)
    return run(arrays)


def _varied(value: Value, random: np.random.Generator) -> Array:
    if value.dtype.kind == "f":
        return random.standard_normal(value.shape)
    if value.dtype.kind == "b" or "mask" in value.name.lower():
        return random.integers(0, 2, value.shape)
    limits = np.iinfo(value.dtype)
    tables = [
        node.inputs[0].shape[node.op.axis]
        for read, node in _uses(value)
        if isinstance(node.op, Gather) and read is node.inputs[1]
    ]
    if tables:
        return random.integers(0, max(1, min(*tables, limits.max)), value.shape)
    if value.dtype.itemsize <= 2:  # Pixels or sound.
        return random.integers(limits.min, limits.max, value.shape, endpoint=True)
    return random.integers(1, 10, value.shape)  # Never a zero divisor, and far from overflow.


def _uses(start: Value) -> Iterator[tuple[Value, Node]]:
    """The readers of a value's elements, wherever those have been moved."""
    pending, seen = [start], {start}
    while pending:
        value = pending.pop()
        for node in value.users:
            yield value, node
            if isinstance(node.op, _KEEP_VALUES) and node.output not in seen:
                seen.add(node.output)
                pending.append(node.output)
