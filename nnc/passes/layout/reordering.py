"""Permutations of axes, and the operators that can work in any order of axes.

For those, op(x) == transpose(op'(transpose(x, p)), inverse(q)).
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise
from operator import mul
from typing import NamedTuple, TypeVar

from nnc import ops
from nnc.ir import Extent, Node, Op, Shape, Value, most
from nnc.passes.size_tables import is_table

T = TypeVar("T")

# As in Transpose: axis k of the result is axis `permutation[k]` of the source.
Permutation = tuple[int, ...]


def identity(rank: int) -> Permutation:
    return tuple(range(rank))


def inverse(permutation: Permutation) -> Permutation:
    return tuple(map(permutation.index, range(len(permutation))))


def then(first: tuple[T, ...], second: Permutation) -> tuple[T, ...]:
    return tuple(first[axis] for axis in second)


def moves_elements(permutation: Permutation, shape: Shape) -> bool:
    """False if only axes of extent 1 change places, which leaves memory as it is."""
    long_axes = [axis for axis in permutation if shape[axis] != 1]
    return long_axes != sorted(long_axes)


def across_reshape(permutation: Permutation, source: Shape, target: Shape) -> Permutation | None:
    """The permutation of `target` that orders the elements as `permutation` orders those of `source`, if any does."""
    source_blocks, target_blocks = shared_blocks(source, target)
    long_axes = [axis for axis in permutation if source[axis] != 1]
    order = list(dict.fromkeys(source_blocks[axis] for axis in long_axes))
    if long_axes != sorted(long_axes, key=lambda axis: (order.index(source_blocks[axis]), axis)):
        return None
    # An axis of extent 1 follows the axis before it, and so leading ones stay in front.
    return tuple(sorted(range(len(target)), key=lambda axis: [1, *order].index(target_blocks[axis])))


def common_refinement(first: Shape, second: Shape) -> Shape | None:
    """The shape that becomes either of these by merging axes, if there is one. It has no axes of extent 1."""
    cuts = sorted(dict.fromkeys(cuts_of(first) + cuts_of(second)), key=most)
    refined = tuple(after // before for before, after in pairwise(cuts))
    return refined if cuts_of(refined) == cuts else None


def shared_blocks(first: Shape, second: Shape) -> tuple[list[Extent], list[Extent]]:
    """A reshape regroups axes only between cuts that both shapes have. For each axis, the cut that ends its block."""
    shared = set(cuts_of(first)) & set(cuts_of(second))

    def ends(cuts: list[Extent]) -> list[Extent]:
        return [next(cut for cut in cuts[k:] if cut in shared) for k in range(1, len(cuts))]

    return ends(cuts_of(first)), ends(cuts_of(second))


def cuts_of(shape: Shape) -> list[Extent]:
    """Each border of an axis, as the product of the extents before it."""
    return [1, *accumulate(shape, mul)]


class Reordering(NamedTuple):
    """The order of axes in which a node would take its data, and give its result."""

    operands: Permutation
    result: Permutation


def reordering(node: Node, value: Value, permutation: Permutation) -> Reordering | None:
    """How the node could work if `value`, its result or an operand, were transposed by `permutation`."""
    is_result = value.producer is node
    if isinstance(node.op, ops.Reshape):
        other = node.inputs[0] if is_result else node.output
        carried = across_reshape(permutation, value.shape, other.shape)
        if carried is None or not moves_elements(permutation, value.shape):
            return None
        return Reordering(carried, permutation) if is_result else Reordering(permutation, carried)
    if isinstance(node.op, ops.Gather):
        is_flexible = node.inputs[1].rank == 1 and value is not node.inputs[1] and not is_table(node.inputs[0])
    else:
        is_flexible = isinstance(
            node.op,
            ops.Pointwise | ops.Broadcast | ops.Concat | ops.Pad | ops.Slice | ops.Reduce | ops.Normalize | ops.Resize,
        )
        is_flexible |= isinstance(node.op, ops.AlongAxis) and len(node.outputs) == 1
    if is_flexible and value.rank == node.output.rank and (is_result or value in data_operands(node)):
        return Reordering(permutation, permutation)
    return None


def data_operands(node: Node) -> tuple[Value, ...]:
    """The leading operands that follow the layout, unlike indices and tables."""
    return node.inputs if isinstance(node.op, ops.Pointwise | ops.Concat) else node.inputs[:1]


def reordered(node: Node, order: Reordering, transposed: Callable[[Value, Permutation], Value]) -> Value:
    """The node's result, transposed by `order.result`."""
    moved = {value: transposed(value, order.operands) for value in dict.fromkeys(data_operands(node))}
    data = [moved[value] for value in data_operands(node)]
    rest, op = list(node.inputs[len(data) :]), node.op
    if isinstance(op, ops.Resize):
        by_axis = sorted((order.result.index(axis), k) for k, axis in enumerate(op.axes))
        tables = [table for _, k in by_axis for table in rest[2 * k : 2 * k + 2]]
        return node.rebuilt(*data, *tables, op=ops.Resize(tuple(axis for axis, _ in by_axis)))
    return node.rebuilt(*data, *rest, op=_renumbered(op, order.result))


def _renumbered(op: Op, permutation: Permutation) -> Op:
    if isinstance(op, ops.Reshape | ops.Broadcast):
        return replace(op, shape=then(op.shape, permutation))
    if isinstance(op, ops.Concat | ops.Gather | ops.AlongAxis):
        return replace(op, axis=permutation.index(op.axis))
    if isinstance(op, ops.Reduce | ops.Normalize):
        return replace(op, axes=tuple(map(permutation.index, op.axes)))
    if isinstance(op, ops.Pad):
        return ops.Pad(tuple(op.pads[axis] for axis in permutation))
    if isinstance(op, ops.Slice):
        return ops.Slice(tuple(op.spans[axis] for axis in permutation))
    return op
