"""Moves that need no copy, because a kernel follows them with its strides."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from nnc.ir import Array, Extent, Op, Shape, TensorType
from nnc.ops.movement import Broadcast, Reshape, Slice, Transpose

Move = Broadcast | Reshape | Slice | Transpose
Moves = tuple[Move, ...]


class Run(NamedTuple):
    extent: Extent
    stride: Extent


@dataclass(frozen=True)
class Layout:
    """Where the elements of a moved tensor lie in the dense one that it came from.

    An axis is any number of runs, outermost first. Heads that each repeat three times are two: one of the heads, and
    one of extent 3 and stride 0. An axis of extent 1 has none.
    """

    axes: tuple[tuple[Run, ...], ...]
    start: Extent = 0

    @staticmethod
    def of(shape: Shape, moves: Iterable[Move] = ()) -> Layout | None:
        """None if the moves scramble the elements more than runs can say."""
        layout: Layout | None = Layout(_split(shape, 1))
        for move in moves:
            layout = layout and layout.after(move)
        return layout

    @property
    def strides(self) -> Shape | None:
        """0 for an axis of extent 1."""
        axes = [merged(runs) for runs in self.axes]
        return None if any(len(runs) > 1 for runs in axes) else tuple(runs[0].stride if runs else 0 for runs in axes)

    def after(self, move: Move) -> Layout | None:
        if isinstance(move, Transpose):
            return Layout(tuple(self.axes[axis] for axis in move.permutation), self.start)
        if isinstance(move, Broadcast):
            axes = zip(((),) * (len(move.shape) - len(self.axes)) + self.axes, move.shape, strict=True)
            return Layout(tuple(runs or _split((extent,), 0)[0] for runs, extent in axes), self.start)
        return self._reshaped(move.shape) if isinstance(move, Reshape) else self._sliced(move)

    def _reshaped(self, shape: Shape) -> Layout | None:
        runs = [run for axis in self.axes for run in axis]
        axes: list[tuple[Run, ...]] = []
        for old, new in common_groups(tuple(run.extent for run in runs), shape):
            if sum(extent != 1 for extent in shape[new]) <= 1:
                axes += [() if extent == 1 else tuple(runs[old]) for extent in shape[new]]
            elif len(whole := merged(runs[old])) == 1:
                axes += _split(shape[new], whole[0].stride)
            else:
                return None
        return Layout(tuple(axes), self.start)

    def _sliced(self, move: Slice) -> Layout | None:
        axes, start = [], self.start
        for runs, kept in zip(map(merged, self.axes), move.spans, strict=True):
            if kept.start == 0 and len(runs) > 1 and kept.step == runs[-1].extent:
                runs, step = runs[:-1], 1
            else:
                step = kept.step
            if kept.start == 0 and step == 1 and kept.length == prod(run.extent for run in runs):
                axes.append(runs)
            elif len(runs) == 1:
                axes += _split((kept.length,), step * runs[0].stride)
                start += kept.start * runs[0].stride
            else:
                return None
        return Layout(tuple(axes), start)


def merged(runs: Iterable[Run]) -> tuple[Run, ...]:
    """The same elements in as few runs as can be."""
    fewest: list[Run] = []
    for extent, stride in runs:
        if fewest and fewest[-1].stride == extent * stride:
            extent *= fewest.pop().extent
        fewest.append(Run(extent, stride))
    return tuple(fewest)


def common_groups(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """For a reshape: the least groups of axes that it turns into one another."""
    ends = {prod(new[:end]): end for end in range(len(new) + 1)}
    cuts = {ends[size]: end for end in range(len(old) + 1) if (size := prod(old[:end])) in ends}
    first_old = first_new = 0
    for end_new, end_old in cuts.items():
        yield slice(first_old, end_old), slice(first_new, end_new)
        first_old, first_new = end_old, end_new


def _split(shape: Shape, stride: Extent) -> tuple[tuple[Run, ...], ...]:
    return tuple(() if n == 1 else (Run(n, stride * prod(shape[axis + 1 :])),) for axis, n in enumerate(shape))


def undone(shape: Shape, moves: Moves) -> Moves:
    """The reshapes and transposes that bring a tensor back to `shape` after these."""
    back: list[Move] = []
    for move in moves:
        assert isinstance(move, Reshape | Transpose)
        back.append(move.inverse if isinstance(move, Transpose) else Reshape(shape))
        shape = tuple(shape[axis] for axis in move.permutation) if isinstance(move, Transpose) else move.shape
    return tuple(reversed(back))


@dataclass(frozen=True)
class Strided(Op):
    """`core` on its operands after `moves`, with `result_moves` applied to what it gives. Only fusion makes it."""

    core: Op
    moves: tuple[Moves, ...]
    result_moves: Moves = ()

    @property
    def kind(self) -> str:
        return self.core.kind

    def core_inputs(self, inputs: Sequence[TensorType]) -> list[TensorType]:
        return [_moved_type(x, moves) for x, moves in zip(inputs, self.moves, strict=True)]

    def core_result(self, inputs: Sequence[TensorType]) -> TensorType:
        return self.core.result_types(self.core_inputs(inputs))[0]

    def infer(self, *inputs: TensorType) -> TensorType:
        return _moved_type(self.core_result(inputs), self.result_moves)

    def evaluate(self, *inputs: Array) -> Array:
        (result,) = self.core.run([_moved_array(x, moves) for x, moves in zip(inputs, self.moves, strict=True)])
        return _moved_array(result, self.result_moves)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return self.core.flops(self.core_inputs(inputs), self.core_result(inputs))

    def __str__(self) -> str:
        before = ", ".join(" ".join(move.kind for move in moves) or "-" for moves in self.moves)
        return " then ".join([f"{self.core} through ({before})", *(move.kind for move in self.result_moves)])


def _moved_type(x: TensorType, moves: Moves) -> TensorType:
    for move in moves:
        x = move.infer(x)
    return x


def _moved_array(x: Array, moves: Moves) -> Array:
    for move in moves:
        x = move.evaluate(x)
    return x
