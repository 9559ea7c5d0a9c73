"""Walking tensors at strides."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from nnc.backends.kernel import Pitches
from nnc.ir import Shape, Value


class Access(NamedTuple):
    """Where a walk finds each of its indices in one tensor, in elements."""

    strides: Shape
    start: int = 0

    @staticmethod
    def of(value: Value, pitch: Pitches, shape: Shape | None = None) -> "Access":
        """`value` in its own order, or broadcast to `shape`."""
        own = [pitch(value) * prod(value.shape[axis + 1 : -1]) for axis in range(value.rank - 1)] + [1]
        strides = tuple(stride if extent > 1 else 0 for stride, extent in zip(own, value.shape, strict=False))
        return Access((0,) * (0 if shape is None else len(shape) - value.rank) + strides)


def merged_axes(shape: Shape, accesses: Sequence[Access]) -> list[tuple[int, Shape]]:
    """As few axes as the strides allow: each one's extent, and its stride in each access."""
    axes: list[tuple[int, Shape]] = []
    for extent, strides in zip(shape, zip(*(access.strides for access in accesses), strict=True), strict=True):
        if axes and axes[-1][1] == tuple(stride * extent for stride in strides):
            axes[-1] = (axes[-1][0] * extent, strides)
        elif extent > 1:
            axes.append((extent, strides))
    return axes
