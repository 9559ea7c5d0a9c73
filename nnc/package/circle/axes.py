"""Follows the extents of a graph's inputs through its nodes, to find those that no node depends on.

An input's first axis is its batch, and must stay the outermost. Any other must pass through no reshape.
"""

from collections.abc import Collection, Iterable
from math import lcm

from nnc import ops
from nnc.ir import Graph, Node, Output, Value
from nnc.ir.types import MAX_ELEMENTS
from nnc.package.circle.builtin import Builtin

# An input's index, and one of its axes.
Axis = tuple[int, int]
# The inputs' axes that an axis of a tensor grows with, each with the product of the strides since.
Origins = frozenset[tuple[Axis, int]]

_NONE: Origins = frozenset()
_POINTWISE_BUILTINS = ("ELU", "GELU", "RSQRT")


def is_batch(axis: Axis) -> bool:
    return axis[1] == 0


def full_axis_stride(kept: ops.Span, extent: int) -> int:
    """The n for which `kept` is every n-th index of the whole axis, or 0."""
    return kept.step if kept.step > 0 and kept == ops.Span.of(slice(0, None, kept.step), extent) else 0


class AxisFlow:
    """`periods` has those of `axes` that are free, each with the least change that all its strides divide."""

    def __init__(self, graph: Graph, axes: Iterable[Axis]) -> None:
        self._inputs = graph.inputs
        self.periods = dict.fromkeys(axes, 1)
        self._origins: dict[Value, list[Origins]] = {}
        self._ties: set[frozenset[Axis]] = set()
        for k, x in enumerate(graph.inputs):
            self._record(x, [frozenset({((k, a), 1)} if (k, a) in self.periods else ()) for a in range(x.rank)])
        for node in graph.nodes:
            given = {axis for x in node.inputs for each in self._of(x) for axis, _ in each}
            if given and (found := self._follow(node)) is not None:
                self._record(node.output, found)
            else:
                self.fix(given)
        for variable in graph.state:
            self._fix_origins(*self._of(variable.end))
        self.outputs = {
            (k, a, axis) for k, y in enumerate(graph.outputs) for a, each in enumerate(self._of(y)) for axis, _ in each
        }
        self.fix(())

    def fix(self, axes: Iterable[Axis]) -> None:
        """With them go the axes that they must agree with."""
        for axis in axes:
            self.periods.pop(axis, None)
        while torn := [group for group in self._ties if not group <= self.periods.keys()]:
            self._ties.difference_update(torn)
            for axis in frozenset[Axis]().union(*torn):
                self.periods.pop(axis, None)

    def tied_axes(self) -> list[frozenset[Axis]]:
        """The free axes, in the sets that must change together."""
        sets = [frozenset({axis}) for axis in self.periods]
        for group in filter(None, self._ties):
            joined = group.union(*(axes for axes in sets if axes & group))
            sets = [joined, *(axes for axes in sets if not axes & group)]
        return sorted(sets, key=min)

    def most_shrinkage(self, axes: Collection[Axis]) -> int:
        """By how much these can shrink before a tensor might be empty."""
        return min(
            (extent - 1) * stride
            for y, origins in self._origins.items()
            for extent, each in zip(y.shape, origins, strict=True)
            for axis, stride in each
            if axis in axes
        )

    def most_growth(self, axes: Collection[Axis]) -> float:
        """By what factor these can all grow before a tensor might have too many elements."""
        counts = ((y, sum(any(axis in axes for axis, _ in each) for each in self._of(y))) for y in self._origins)
        return float(min((MAX_ELEMENTS / 2 / y.size) ** (1 / count) for y, count in counts if count))

    def _of(self, x: Value) -> list[Origins]:
        return self._origins.get(x, [_NONE] * x.rank)

    def _fix_origins(self, *origins: Origins) -> None:
        self.fix([axis for each in origins for axis, _ in each])

    def _record(self, y: Value, origins: list[Origins]) -> None:
        """Rewrites treat an extent of 1 specially, and only a batch can be shown to survive that."""
        for position, each in enumerate(origins):
            for axis, stride in each:
                holds = (position, stride) == (0, 1) if is_batch(axis) else y.shape[position] > 1
                if not (holds and y.size):
                    self.fix([axis])
                elif axis in self.periods:
                    self.periods[axis] = lcm(self.periods[axis], stride)
        self._origins[y] = [frozenset(pair for pair in each if pair[0] in self.periods) for each in origins]

    def _follow(self, node: Node) -> list[Origins] | None:
        """The origins of the result's axes, after fixing those that the node depends on. None if it is all of them."""
        op, x, y = node.op, node.inputs[0], node.outputs[0]
        own = self._of(x)
        if isinstance(op, ops.Pointwise) or (isinstance(op, Builtin) and op.code in _POINTWISE_BUILTINS):
            return [self._meet(node.inputs, a, y) for a in range(-y.rank, 0)]
        if isinstance(op, ops.Concat):
            self._fix_origins(*(self._of(part)[op.axis] for part in node.inputs))
            return [self._meet(node.inputs, a, y, broadcasts=False) for a in range(-y.rank, 0)]
        if isinstance(op, ops.MatMul) and min(x.rank, (b := node.inputs[1]).rank) >= 2:
            self._fix_origins(own[-1], self._of(b)[-2])
            return [*(self._meet(node.inputs, a, y) for a in range(-y.rank, -2)), own[-2], self._of(b)[-1]]
        if isinstance(op, ops.Gather):
            self._fix_origins(own[op.axis])
            return [*own[: op.axis], *self._of(node.inputs[1]), *own[op.axis + 1 :]]
        if any(any(self._of(operand)) for operand in node.inputs[1:]):
            return None
        return self._follow_one(node, own)

    def _follow_one(self, node: Node, own: list[Origins]) -> list[Origins] | None:
        op, x, y = node.op, node.inputs[0], node.outputs[0]
        if isinstance(op, Output):
            return own
        if isinstance(op, ops.Transpose):
            return [own[axis] for axis in op.permutation]
        if isinstance(op, ops.Conv | ops.Pool):
            self._fix_origins(own[-1])
            return [own[0], *map(_strided, own[1:-1], op.window.strides), _NONE]
        if isinstance(op, ops.Slice):
            steps = list(map(full_axis_stride, op.spans, x.shape))
            self._fix_origins(*(each for each, step in zip(own, steps, strict=True) if not step))
            return list(map(_strided, own, steps))
        batch = {axis for axis, _ in own[0] if is_batch(axis)}
        if isinstance(op, ops.Pad | ops.Softmax | ops.Normalize | ops.Reduce):
            across = _axes_worked_along(op)
            self.fix(batch if 0 in across else ())
            return [_NONE if isinstance(op, ops.Reduce) and a in across else each for a, each in enumerate(own)]
        if isinstance(op, ops.Reshape | ops.Resize | ops.ArgReduce | ops.Filter) and y.rank:
            is_split = any(y.shape[0] % self._inputs[k].shape[0] for k, _ in batch)
            self._fix_origins(*own[0 if is_split or 0 in _axes_worked_along(op) else 1 :])
            self.fix([axis for axis, _ in own[0] if not is_batch(axis)])
            return [own[0], *[_NONE] * (y.rank - 1)]
        return None

    def _meet(self, operands: Iterable[Value], axis: int, y: Value, broadcasts: bool = True) -> Origins:
        """The origins of an axis that operands share, counted from the end."""
        sides = [(self._of(x)[axis], x.shape[axis]) for x in operands if x.rank >= -axis]
        met = _NONE.union(*(each for each, _ in sides))
        self._ties.add(frozenset(origin for origin, _ in met))
        if not all(n == y.shape[axis] if each else broadcasts and n == 1 for each, n in sides):
            self._fix_origins(met)
        return met


def _strided(origins: Origins, stride: int) -> Origins:
    return frozenset((axis, earlier * stride) for axis, earlier in origins)


def _axes_worked_along(op: object) -> tuple[int, ...]:
    if isinstance(op, ops.Pad):
        return tuple(axis for axis, pair in enumerate(op.pads) if any(pair))
    if isinstance(op, ops.Softmax | ops.ArgReduce):
        return (op.axis,)
    return op.axes if isinstance(op, ops.Normalize | ops.Reduce | ops.Resize) else ()
