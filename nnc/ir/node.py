"""Values and nodes, the vertices of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nnc.ir.dims import Extent, most
from nnc.ir.types import Array, DType, Quantization, Shape, TensorType

if TYPE_CHECKING:
    from nnc.ir.builder import Op, Operand


@dataclass(eq=False, repr=False)
class Value:
    """A tensor: a constant if it has `data`, a result if it has a `producer`, and otherwise a graph input."""

    type: TensorType
    name: str = ""
    data: Array | None = None
    producer: Node | None = None
    # One entry for each use. The graph keeps it, so nodes that were built but never added do not count.
    users: list[Node] = field(default_factory=list)
    alias: str | None = None  # A second name by which callers may feed an input.

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self.type.quantization

    @property
    def rank(self) -> int:
        return self.type.rank

    @property
    def size(self) -> Extent:
        return self.type.size

    @property
    def sole_user(self) -> Node | None:
        """The only node that reads this value, however often it does so."""
        return self.users[0] if self.users and all(user is self.users[0] for user in self.users) else None

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.type})"


@dataclass(eq=False, repr=False)
class Node:
    """One application of an operator. `name` is the source model's layer that it stands for."""

    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    name: str = ""
    absorbed: tuple[str, ...] = ()  # Other layers that rewrites have folded or fused into it.

    def __post_init__(self) -> None:
        for value in self.outputs:
            value.producer = self

    @property
    def output(self) -> Value:
        (value,) = self.outputs
        return value

    @property
    def flops(self) -> int:
        """At the largest sizes."""
        return most(self.op.flops([value.type for value in self.inputs], self.outputs[0].type))

    def rebuilt(self, *operands: Operand, op: Op | None = None) -> Value:
        """The same layer, still under its name, on other operands or with another operator."""
        return (op or self.op)(*operands, name=self.name)

    def __repr__(self) -> str:
        return f"Node({self.name!r}, {self.op})"


def topological_order(results: Iterable[Value], known: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The nodes behind `results`, producers first, leaving out `known` nodes and whatever lies only behind them.

    The walk is depth first: finishing one branch before starting the next keeps few tensors alive.
    """
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(value.producer, False) for value in reversed(list(results)) if value.producer]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen and not known(node):
            seen.add(node)
            stack.append((node, True))
            stack.extend((value.producer, False) for value in reversed(node.inputs) if value.producer)
    return order
