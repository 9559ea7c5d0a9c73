"""Tensors of any rank in the few dimensions that kernels count in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from nnc import ops
from nnc.backends.kernel import Pitches
from nnc.ir import Extent, Shape, Value


class Lines(NamedTuple):
    """A tensor as [outer, extent, inner]."""

    outer: Extent
    extent: Extent
    inner: Extent

    @staticmethod
    def around(shape: Shape, first: int, last: int) -> "Lines":
        return Lines(prod(shape[:first]), prod(shape[first : last + 1]), prod(shape[last + 1 :]))

    @staticmethod
    def of(shape: Shape, axes: Sequence[int]) -> "Lines":
        """With `axes` as the extent. Those of extent 1 may lie apart from the rest."""
        axes = [axis for axis in axes if shape[axis] != 1] or [len(shape)]
        return Lines.around(shape, axes[0], axes[-1])


@dataclass(frozen=True)
class Plane:
    """A sliding window in two dimensions: the geometry of cpp_runtime/kernels/window.h, without the pitches."""

    batch: int
    in_h: int
    in_w: int
    in_channels: int
    out_h: int
    out_w: int
    out_channels: int
    kernel_h: int = 1
    kernel_w: int = 1
    stride_h: int = 1
    stride_w: int = 1
    dilation_h: int = 1
    dilation_w: int = 1
    pad_top: int = 0
    pad_left: int = 0

    @staticmethod
    def of(window: ops.Window, x: Shape, y: Shape) -> "Plane":
        if window.rank > 2:
            assert window.is_pointwise
            return Plane(1, 1, prod(x[:-1]), x[-1], 1, prod(x[:-1]), y[-1])

        def lifted(values: Shape, default: int = 1) -> Shape:
            return (default,) * (2 - window.rank) + values

        before = lifted(tuple(before for before, _ in window.pads), 0)
        sizes = (x[0], *lifted(x[1:-1]), x[-1], *lifted(y[1:-1]), y[-1])
        return Plane(*sizes, *lifted(window.kernel), *lifted(window.strides), *lifted(window.dilations), *before)

    @property
    def taps(self) -> int:
        return self.kernel_h * self.kernel_w

    @property
    def span_h(self) -> int:
        return (self.kernel_h - 1) * self.dilation_h + 1

    @property
    def out_pixels(self) -> int:
        return self.batch * self.out_h * self.out_w

    def reach(self, out_rows: int, out_columns: int) -> tuple[int, int]:
        """The height and width of the padded input that a block of outputs reads."""
        width = (out_columns - 1) * self.stride_w + (self.kernel_w - 1) * self.dilation_w + 1
        return (out_rows - 1) * self.stride_h + self.span_h, width

    @property
    def reads_padding(self) -> bool:
        height, width = self.reach(self.out_h, self.out_w)
        return self.pad_top > 0 or self.pad_left > 0 or height > self.in_h or width > self.in_w

    def as_one_row(self) -> "Plane":
        """For a pointwise window, which does not care where a row ends."""
        return replace(self, batch=1, in_h=1, in_w=self.out_pixels, out_h=1, out_w=self.out_pixels)


class Access(NamedTuple):
    """Where a walk finds each of its indices in one tensor, in elements."""

    strides: Shape
    start: Extent = 0

    @staticmethod
    def of(value: Value, pitch: Pitches, shape: Shape | None = None) -> "Access":
        """`value` in its own order, or broadcast to `shape`."""
        own = [pitch(value) * prod(value.shape[axis + 1 : -1]) for axis in range(value.rank - 1)] + [1]
        strides = tuple(stride if extent != 1 else 0 for stride, extent in zip(own, value.shape, strict=False))
        return Access((0,) * (0 if shape is None else len(shape) - value.rank) + strides)


def merged_axes(shape: Shape, accesses: Sequence[Access]) -> list[tuple[Extent, Shape]]:
    """As few axes as the strides allow: each one's extent, and its stride in each access."""
    axes: list[tuple[Extent, Shape]] = []
    for extent, strides in zip(shape, zip(*(access.strides for access in accesses), strict=True), strict=True):
        if axes and axes[-1][1] == tuple(stride * extent for stride in strides):
            axes[-1] = (axes[-1][0] * extent, strides)
        elif extent != 1:
            axes.append((extent, strides))
    return axes
