"""Patterns, which read like the expressions that they match: `X * is_op(Sigmoid)(X)`.

A name captures what stands in its place, and a name that appears twice must capture the same thing twice. A Python
number matches a constant of that one element. The operands of a commutative operator match in either order.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from nnc.ir import Value
from nnc.ops import Add, Div, Max, Min, Mul, Sub
from nnc.passes.matching import Kind, producer, scalar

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
