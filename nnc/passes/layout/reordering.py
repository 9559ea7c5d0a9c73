"""The operators that can work in any order of axes: op(x) == transpose(op'(transpose(x, p)), inverse(q))."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from nnc.ir import Node, Op, Value
from nnc.ops import (
    AlongAxis,
    Broadcast,
    Concat,
    Gather,
    Normalize,
    Pad,
    Pointwise,
    Reduce,
    Reshape,
    Resize,
    Slice,
)
from nnc.passes.layout.permutations import Permutation, across_reshape, moves_elements, then


class Reordering(NamedTuple):
    """The order of axes in which a node would take its data, and give its result."""

    operands: Permutation
    result: Permutation


def reordering(node: Node, value: Value, permutation: Permutation) -> Reordering | None:
    """How the node could work if `value`, its result or an operand, were transposed by `permutation`."""
    is_result = value.producer is node
    if isinstance(node.op, Reshape):
        other = node.inputs[0] if is_result else node.output
        carried = across_reshape(permutation, value.shape, other.shape)
        if carried is None or not moves_elements(permutation, value.shape):
            return None
        return Reordering(carried, permutation) if is_result else Reordering(permutation, carried)
    if isinstance(node.op, Gather):
        is_flexible = node.inputs[1].rank == 1 and value is not node.inputs[1] and node.inputs[0].data is None
    else:
        is_flexible = isinstance(node.op, Pointwise | Broadcast | Concat | Pad | Slice | Reduce | Normalize | Resize)
        is_flexible |= isinstance(node.op, AlongAxis) and len(node.outputs) == 1
    if is_flexible and value.rank == node.output.rank and (is_result or value in data_operands(node)):
        return Reordering(permutation, permutation)
    return None


def data_operands(node: Node) -> tuple[Value, ...]:
    """The leading operands that follow the layout, unlike indices and tables."""
    return node.inputs if isinstance(node.op, Pointwise | Concat) else node.inputs[:1]


def reordered(node: Node, order: Reordering, transposed: Callable[[Value, Permutation], Value]) -> Value:
    """The node's result, transposed by `order.result`."""
    moved = {value: transposed(value, order.operands) for value in dict.fromkeys(data_operands(node))}
    data = [moved[value] for value in data_operands(node)]
    rest, op = list(node.inputs[len(data) :]), node.op
    if isinstance(op, Resize):
        by_axis = sorted((order.result.index(axis), k) for k, axis in enumerate(op.axes))
        tables = [table for _, k in by_axis for table in rest[2 * k : 2 * k + 2]]
        return node.rebuilt(*data, *tables, op=Resize(tuple(axis for axis, _ in by_axis)))
    return node.rebuilt(*data, *rest, op=_renumbered(op, order.result))


def _renumbered(op: Op, permutation: Permutation) -> Op:
    if isinstance(op, Reshape | Broadcast):
        return replace(op, shape=then(op.shape, permutation))
    if isinstance(op, Concat | Gather | AlongAxis):
        return replace(op, axis=permutation.index(op.axis))
    if isinstance(op, Reduce | Normalize):
        return replace(op, axes=tuple(map(permutation.index, op.axes)))
    if isinstance(op, Pad):
        return Pad(tuple(op.pads[axis] for axis in permutation))
    if isinstance(op, Slice):
        return Slice(tuple(op.ranges[axis] for axis in permutation))
    return op
