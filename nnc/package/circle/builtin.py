"""Circle's operators as nodes of a graph, so that the ordinary rewrite driver can choose and fuse them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from nnc.errors import Unsupported
from nnc.ir import INT32, Array, Extent, Graph, Node, Op, Operand, Quantization, TensorType, Value

SOURCE_INSTEAD = "cut the graph before it with --outputs, or carry the compiled model with --artifact TARGET"


@dataclass(frozen=True)
class Builtin(Op):
    """`code` and `options` have the schema's names. An option that is a graph becomes a subgraph's index."""

    foldable: ClassVar[bool] = False

    code: str
    results: tuple[TensorType, ...]
    options: tuple[tuple[str, object], ...] = ()
    reads: tuple[Quantization | None, ...] = ()  # Of the first operands; the others are plain numbers.
    writes: Quantization | None = None
    omitted: tuple[int, ...] = ()  # The positions of operands that are left out.

    @property
    def kind(self) -> str:
        return self.code

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        return self.results

    def evaluate(self, *inputs: Array) -> Array:
        raise TypeError(f"{self.code} is only ever written to a file")

    def with_option(self, name: str, value: object) -> "Builtin":
        return replace(self, options=tuple((dict(self.options) | {name: value}).items()))


def builtin(code: str, result: Value | TensorType, *operands: Operand, **options: int | float | Graph) -> Value:
    """One operator, whose result has the shape and element type of `result`."""
    return Builtin(code, (TensorType(result.shape, result.dtype),), tuple(options.items()))(*operands)


def builtin_behind(value: Value, *codes: str) -> tuple[Node, Builtin] | None:
    """The operator that computes `value`, if it is one of `codes` and only one node reads its result."""
    node = value.producer
    if node and isinstance(node.op, Builtin) and node.op.code in codes and value.sole_user:
        return node, node.op
    return None


def int32s(numbers: Sequence[Extent] | Sequence[Sequence[Extent]]) -> Array:
    """They must not depend on the sizes."""
    return np.array(numbers, INT32)


def refusal(node: Node, what: str) -> Unsupported:
    return Unsupported(f"layer {node.name!r}: Circle has no operator for {what}", SOURCE_INSTEAD)
