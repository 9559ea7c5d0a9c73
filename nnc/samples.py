"""Seeded inputs, for when the user gives none."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from nnc.ir import Array, Dim, Graph, Node, Port, Sizes, Value, at_sizes, least, most
from nnc.ops import Broadcast, Cast, Concat, Gather, Reshape, Slice, Transpose
from nnc.ops.low_bit import LowBitGather

_KEEP_VALUES = (Broadcast, Cast, Concat, Reshape, Slice, Transpose)


def varied_inputs(graph: Graph, seed: int, sizes: Sizes | None = None) -> list[Array]:
    """Inputs that exercise as much as they can: both signs, whole integer ranges, every row of a table."""
    random, shapes = np.random.default_rng(seed), _shapes(graph.inputs, sizes)
    arrays = [_varied(value, shape, random) for value, shape in zip(graph.inputs, shapes, strict=True)]
    return _with_valid_lengths(graph.inputs, arrays, None if graph.state else random)


def safe_inputs(ports: Sequence[Port], seed: int, sizes: Sizes | None = None) -> list[Array]:
    """Inputs that nearly every model accepts: floats in (0, 1], and zeros and ones for the rest."""
    random = np.random.default_rng(seed)
    arrays = [
        1 - random.random(shape) if port.dtype.kind == "f" else random.integers(0, 2, shape)
        for port, shape in zip(ports, _shapes(ports, sizes), strict=True)
    ]
    return _with_valid_lengths(ports, arrays, None)


def _shapes(ports: Sequence[Port], sizes: Sizes | None) -> list[tuple[int, ...]]:
    """A size that is not given is at its most."""
    return [tuple(map(most, at_sizes(port.shape, sizes or {}))) for port in ports]


def _with_valid_lengths(
    ports: Sequence[Port], arrays: Sequence[Array], padding: np.random.Generator | None
) -> list[Array]:
    """A mask over a size, and an input that states a length, fit that size. With `padding`, masks end early."""
    pairs = list(zip(ports, map(np.asarray, arrays), strict=True))
    lengths = [
        n for port, x in pairs for extent, n in zip(port.shape[1:], x.shape[1:], strict=True) if isinstance(extent, Dim)
    ]

    def valid(port: Port, array: Array) -> Array:
        is_integer, name = port.dtype.kind in "biu", port.name.lower()
        if is_integer and "mask" in name and port.shape and isinstance(port.shape[-1], Dim) and array.size:
            *rows, length = array.shape
            ends = padding.integers(1, length, (*rows, 1), endpoint=True) if padding else np.full((*rows, 1), length)
            return np.asarray(np.arange(length) < ends)
        states_length = is_integer and array.ndim <= 1 and re.search(r"len(gth)?s?(\b|_)", name)
        return np.full_like(array, lengths[0]) if states_length and lengths else array

    return [np.asarray(valid(port, array), port.dtype) for port, array in pairs]


def _varied(value: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if value.dtype.kind == "f":
        return random.standard_normal(shape)
    if value.dtype.kind == "b" or "mask" in value.name.lower():
        return random.integers(0, 2, shape)
    limits = np.iinfo(value.dtype)
    tables = [
        least(node.inputs[0].shape[node.op.axis])
        for read, node in _uses(value)
        if isinstance(node.op, Gather) and read is node.inputs[1]
    ]
    tables += [least(node.inputs[1].shape[0]) for _, node in _uses(value) if isinstance(node.op, LowBitGather)]
    if tables:
        return random.integers(0, max(1, min(*tables, limits.max)), shape)
    if value.dtype.itemsize <= 2:  # Pixels or sound.
        return random.integers(limits.min, limits.max, shape, endpoint=True)
    return random.integers(1, 10, shape)  # Never a zero divisor, and far from overflow.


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
