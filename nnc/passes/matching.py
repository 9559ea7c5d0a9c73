"""Patterns, and the other questions that rules ask about values.

A pattern reads like the expression that it matches: `X * is_op(Sigmoid)(X)`. A name captures what stands in its place,
and a name that appears twice must capture the same thing twice. A Python number matches a constant of that one element.
The operands of a commutative operator match in either order.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnc.ir import Array, Node, Op, Shape, Value, fixed, is_sized
from nnc.ops import Add, Conv, Div, Max, Min, Mul, Sub

# An operator class matches all of its instances; an instance, such as `Mul`, matches only itself.
Kind = type[Op] | Op
Captures = dict[str, Any]
# Captures a node that should have had one user only, so that a near miss can be explained.
SHARED = "shared node"

_COMMUTATIVE = (Add, Mul, Max, Min)


class Pattern(ABC):
    @abstractmethod
    def match(self, value: Value, found: Captures) -> Iterable[Captures]:
        """`found` with this pattern's captures added, once for each way in which `value` fits."""

    def __add__(self, other: Pattern | float) -> OpPattern:
        return is_op(Add)(self, other)

    def __sub__(self, other: Pattern | float) -> OpPattern:
        return is_op(Sub)(self, other)

    def __mul__(self, other: Pattern | float) -> OpPattern:
        return is_op(Mul)(self, other)

    def __truediv__(self, other: Pattern | float) -> OpPattern:
        return is_op(Div)(self, other)

    def __rtruediv__(self, other: float) -> OpPattern:
        return is_op(Div)(other, self)


@dataclass(frozen=True)
class Var(Pattern):
    """Captures any value, or one that fits any of `forms`."""

    name: str
    forms: tuple[Pattern, ...] = ()

    def match(self, value: Value, found: Captures) -> Iterable[Captures]:
        ways = _capture([found], self.name, value)
        return (way for each in ways for form in self.forms for way in form.match(value, each)) if self.forms else ways


@dataclass(frozen=True)
class Number(Pattern):
    """Captures the number in a constant of one element."""

    name: str

    def match(self, value: Value, found: Captures) -> Iterable[Captures]:
        return () if (number := scalar(value)) is None else _capture([found], self.name, number)


@dataclass(frozen=True)
class OpPattern(Pattern):
    """Calling it gives the patterns of the node's leading operands."""

    kinds: tuple[Kind, ...]
    node: str = ""
    op: str = ""
    sole_user: bool = False
    operands: tuple[Pattern | float, ...] = ()

    def __call__(self, *operands: Pattern | float) -> OpPattern:
        return replace(self, operands=operands)

    def match(self, value: Value, found: Captures) -> Iterator[Captures]:
        if (node := producer(value, *self.kinds)) is None:
            return
        if self.sole_user and not value.sole_user:
            found = found | {SHARED: node}
        for inputs in (node.inputs, node.inputs[::-1]) if node.op in _COMMUTATIVE else (node.inputs,):
            ways = _capture(_capture([found], self.node, node), self.op, node.op)
            for pattern, operand in zip(self.operands, inputs, strict=False):
                if isinstance(pattern, Pattern):
                    ways = [way for each in ways for way in pattern.match(operand, each)]
                elif scalar(operand) != pattern:
                    ways = []
            yield from ways


def is_op(*kinds: Kind, node: str = "", op: str = "", sole_user: bool = False) -> OpPattern:
    """The result of any of these operators. `node` and `op` are the names that capture the node and its operator.

    With `sole_user`, only one node may read the result: only then does rewriting that reader remove this node.
    """
    return OpPattern(kinds, node, op, sole_user)


def _capture(ways: list[Captures], name: str, thing: object) -> list[Captures]:
    return [each | {name: thing} for each in ways if each.get(name, thing) == thing] if name else ways


X = Var("x")


def is_kind(op: Op, *kinds: Kind) -> bool:
    return any(isinstance(op, kind) if isinstance(kind, type) else op == kind for kind in kinds)


def producer(value: Value, *kinds: Kind) -> Node | None:
    """The node that computes `value`, if it is of one of these kinds."""
    return value.producer if value.producer and is_kind(value.producer.op, *kinds) else None


def sole_producer(value: Value, *kinds: Kind) -> Node | None:
    """The same, if only one node reads `value`: only then does rewriting that reader remove the producer."""
    return producer(value, *kinds) if value.sole_user else None


def either_order(node: Node) -> tuple[tuple[Value, Value], tuple[Value, Value]]:
    a, b = node.inputs
    return (a, b), (b, a)


def compact(array: Array) -> Array:
    """The smallest array of the same rank that broadcasts to `array`, bit for bit."""
    for axis in range(array.ndim):
        bits = np.moveaxis(array.view(f"u{array.itemsize}"), axis, 0)
        if len(bits) > 1 and np.array_equal(bits[0], bits[-1]) and (bits == bits[0]).all():
            array = array.take([0], axis)
    return array


def compact_or_scalar(array: Array) -> Array:
    """The same, but without any axis if one element is left."""
    array = compact(np.asarray(array))
    return array.reshape(()) if array.size == 1 else array


def scalar(value: Value) -> float | None:
    """The number in a constant of one element."""
    return value.data.item() if value.data is not None and value.size == 1 else None


def per_channel_constant(value: Value, shape: Shape) -> Array | None:
    """A constant that varies only along the last axis of a tensor of `shape`, as a vector."""
    if value.data is None or value.rank > len(shape) or value.shape[-1:] not in ((), (value.size,)):
        return None
    fits = value.size in (1, shape[-1]) and not is_sized(shape[-1])
    return np.broadcast_to(value.data.reshape(-1), fixed(shape[-1])) if fits else None


def is_dense(node: Node) -> bool:
    """Whether the node is a product with a constant matrix, along the last axis."""
    op = node.op
    return isinstance(op, Conv) and op.window.is_pointwise and op.groups == 1 and has_constant_parameters(node)


def is_whole(array: Array) -> bool:
    return np.array_equal(np.rint(array), array)


def has_whole_weights(node: Node) -> bool:
    """Such a product may be counting, as of the pixels in a mask. No rewrite may make its sums inexact."""
    weights = node.inputs[1].data
    return weights is not None and is_whole(weights.flat[:64]) and is_whole(weights)  # The first few mostly tell.


def has_constant_parameters(node: Node) -> bool:
    return all(value.data is not None for value in node.inputs[1:])
