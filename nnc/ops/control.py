"""Branches and loops. `nnc.ops.bodies` has the convenient ways to build them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnc.errors import Error, InvalidModel
from nnc.ir import BOOL, Array, Extent, Graph, Nested, Op, TensorType, Value, evaluate_graph, least
from nnc.ops.checks import require
from nnc.ops.elementwise import Division

_CONDITION = TensorType((), BOOL)


@dataclass(frozen=True)
class If(Nested):
    """Runs the first body on the other operands if the first operand is true, and else the second."""

    def infer(self, condition: TensorType, *operands: TensorType) -> tuple[TensorType, ...]:
        require(condition == _CONDITION, f"the condition {condition} is not one truth value")
        require(all(_types(body.inputs) == operands for body in self.bodies), "the operands do not fit the branches")
        first, second = (_types(body.outputs) for body in self.bodies)
        require(first == second, "the branches give results of different types")
        return first

    def evaluate(self, condition: Array, *operands: Array) -> tuple[Array, ...]:
        return tuple(evaluate_graph(self.bodies[0 if condition else 1], operands))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return max(map(_flops, self.bodies))


@dataclass(frozen=True)
class Loop(Nested):
    """Runs its body `steps` times or, without a number, for as long as its first carried operand is true.

    The operands are the carried ones, the scanned ones and the fixed ones. A step takes the carried values from the
    step before, and its own row of each scanned one. It gives the carried values, and then one row of each further
    result. Only a loop with a number of steps has rows.
    """

    steps: Extent | None
    carried: int
    scanned: int = 0

    @property
    def body(self) -> Graph:
        return self.bodies[0]

    @property
    def rows(self) -> range:
        """The positions of the scanned operands."""
        return range(self.carried, self.carried + self.scanned)

    def infer(self, *operands: TensorType) -> tuple[TensorType, ...]:
        taken = tuple(self._stacked(x.type) if k in self.rows else x.type for k, x in enumerate(self.body.inputs))
        given = _types(self.body.outputs)
        require(taken == operands, "the operands do not fit the loop's body")
        require(given[: self.carried] == operands[: self.carried], "a carried value changes its type")
        require(self.steps is not None or (self.carried > 0 and operands[0] == _CONDITION), "the loop has no condition")
        return given[: self.carried] + tuple(map(self._stacked, given[self.carried :]))

    def evaluate(self, *operands: Array) -> tuple[Array, ...]:
        carried, fixed = list(operands[: self.carried]), operands[self.rows.stop :]
        stacks = [np.empty(self._stacked(y.type).largest_shape, y.dtype) for y in self.body.outputs[self.carried :]]
        step = 0
        while carried[0] if self.steps is None else step < self.steps:
            results = evaluate_graph(self.body, [*carried, *(operands[k][step, ...] for k in self.rows), *fixed])
            carried = results[: self.carried]
            for stack, row in zip(stacks, results[self.carried :], strict=True):
                stack[step] = row
            step += 1
        return (*carried, *stacks)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        """Where the data decides the number of steps, those of one."""
        return (1 if self.steps is None else self.steps) * _flops(self.body)

    def _stacked(self, row: TensorType) -> TensorType:
        require(self.steps is not None, "a loop without a number of steps has no rows")
        return row.with_shape((0 if self.steps is None else self.steps, *row.shape))


@dataclass(frozen=True)
class PutRow(Op):
    """x with x[index] replaced, as a loop collects its results. The index means what it does to `Gather`."""

    def infer(self, x: TensorType, index: TensorType, row: TensorType) -> TensorType:
        require(index.rank == 0 and index.dtype.kind in "iu", f"the index {index} is not one integer")
        require(x.rank > 0 and row == x.with_shape(x.shape[1:]), f"{row} is not a row of {x}")
        return x

    def evaluate(self, x: Array, index: Array, row: Array) -> Array:
        if not -len(x) <= index < len(x):
            raise Error(f"the index {index} is out of range for an axis of {len(x)}")
        result = x.copy()
        result[index] = row
        return result

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return True


def refuse_zero_divisors(graph: Graph) -> None:
    """Those that are constant, and that every run would meet."""
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Loop) and op.steps is not None and least(op.steps):
            refuse_zero_divisors(op.body)
        elif (
            isinstance(op, Division)
            and op.may_fail(node.inputs)
            and all(x.data is not None for x in op.deciding(node.inputs))
        ):
            hint = "correct the constant, in the model or in --constant"
            raise InvalidModel(f"layer {node.name!r}: {op.problem}, whatever the inputs", hint)


def _types(values: Sequence[Value]) -> tuple[TensorType, ...]:
    return tuple(value.type for value in values)


def _flops(body: Graph) -> int:
    return sum(node.flops for node in body.nodes)
