"""Slices that start where the data says, as x[i : i + 1] does in a loop, but whose length is known."""

from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast, require_integers
from nnc.ir import INT64, Value, constant


class Offset(NamedTuple):
    """A number: `amount`, plus the element `place` of `base` if there is one."""

    amount: int
    base: Value | None = None
    place: int = 0

    def since(self, other: "Offset") -> int | None:
        """The difference, if it is known."""
        return self.amount - other.amount if (self.base, self.place) == (other.base, other.place) else None

    @property
    def value(self) -> Value:
        if self.base is None:
            return constant(self.amount, INT64)
        element = ops.slice_axes(ops.reshape(self.base, [-1]), {0: slice(self.place, self.place + 1)})
        scalar = cast(ops.reshape(element, ()), INT64)
        return ops.Add(scalar, self.amount) if self.amount else scalar


def offsets(operand: Value, what: str) -> list[Offset]:
    """The operand's elements, each traced back through the operators that build lists of indices."""
    require_integers(operand, what)
    if operand.data is not None:
        return [Offset(int(number)) for number in operand.data.reshape(-1)]
    if node := operand.producer:
        x = node.inputs[0]
        is_widening = isinstance(node.op, ops.Cast) and x.dtype.kind == "i" and np.can_cast(x.dtype, operand.dtype)
        if isinstance(node.op, ops.Reshape) or is_widening:
            return offsets(x, what)
        if node.op == ops.Concat(0):
            return [offset for part in node.inputs for offset in offsets(part, what)]
        for moved, by in (node.inputs, node.inputs[::-1]) if node.op == ops.Add else ():
            if by.data is not None and moved.shape == operand.shape:
                pairs = zip(offsets(moved, what), np.broadcast_to(by.data, operand.shape).flat, strict=True)
                return [offset._replace(amount=offset.amount + int(amount)) for offset, amount in pairs]
    return [Offset(0, operand, index) for index in range(operand.size)]


def window(x: Value, axis: int, start: Offset, length: int | None) -> Value:
    """A window that leaves x is an error at run time, where the frameworks would change the result's shape."""
    if length is None or length < 0:
        hint = "if it comes from an input of the model, fix that with --constant NAME=VALUE"
        raise Unsupported("its length must be known at compile time, but depends on the data", hint)
    ops.require(length <= x.shape[axis], f"{length} elements do not fit in axis {axis} of {x.type}")
    first = ops.reshape(start.value, [1])
    return ops.Gather(axis)(x, first if length == 1 else ops.Add(first, np.arange(length, dtype=INT64)))
