"""Tensors of any rank in the few dimensions that kernels count in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, NamedTuple, TypeVar

from nnc import ops
from nnc.backends.kernel import Pitches
from nnc.ir import Extent, Shape, Value, most

E = TypeVar("E", int, Extent)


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
class Plane(Generic[E]):
    """A sliding window in two dimensions: the geometry of cpp_runtime/kernels/window.h, without the pitches."""

    batch: E
    in_h: E
    in_w: E
    in_channels: E
    out_h: E
    out_w: E
    out_channels: E
    kernel_h: int
    kernel_w: int
    stride_h: int
    stride_w: int
    dilation_h: int
    dilation_w: int
    pad_top: E
    pad_left: E

    @staticmethod
    def of(window: ops.Window, x: Shape, y: Shape) -> "Plane[Extent]":
        if window.rank > 2:
            assert window.is_pointwise
            return Plane.of(ops.Window.of((1,)), (1, prod(x[:-1]), x[-1]), (1, prod(x[:-1]), y[-1]))
        in_h, in_w = (1, 1, *x[1:-1])[-2:]
        out_h, out_w = (1, 1, *y[1:-1])[-2:]
        kernel_h, kernel_w = (1, 1, *window.kernel)[-2:]
        stride_h, stride_w = (1, 1, *window.strides)[-2:]
        dilation_h, dilation_w = (1, 1, *window.dilations)[-2:]
        top, left = (0, 0, *(before for before, _ in window.pads))[-2:]
        steps = (kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w)
        return Plane[Extent](x[0], in_h, in_w, x[-1], out_h, out_w, y[-1], *steps, top, left)

    def with_each(self, number: Callable[[Extent], int]) -> "Plane[int]":
        """With a number for each extent, such as `most` or `fixed` gives."""
        return Plane[int](*map(number, vars(self).values()))

    @property
    def taps(self) -> int:
        return self.kernel_h * self.kernel_w

    @property
    def span_h(self) -> int:
        return (self.kernel_h - 1) * self.dilation_h + 1

    @property
    def span_w(self) -> int:
        return (self.kernel_w - 1) * self.dilation_w + 1

    @property
    def out_pixels(self) -> E:
        return self.batch * self.out_h * self.out_w

    def reach(self, out_rows: E, out_columns: E) -> tuple[E, E]:
        """The height and width of the padded input that a block of outputs reads."""
        return (out_rows - 1) * self.stride_h + self.span_h, (out_columns - 1) * self.stride_w + self.span_w

    @property
    def reads_padding(self) -> bool:
        """At some size."""
        height, width = self.reach(self.out_h, self.out_w)
        return any(most(n) > 0 for n in (self.pad_top, self.pad_left, height - self.in_h, width - self.in_w))

    def as_one_row(self) -> "Plane[E]":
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
