"""The sliding window of convolution and pooling. Tensors are channels-last: [batch, *spatial, channels]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

import numpy as np

from nnc.errors import Unsupported
from nnc.ir import Array, Extent, Shape, as_extent, divide_up, least, maximum, most, sizes_in
from nnc.ir.types import MAX_ELEMENTS
from nnc.ops.checks import require, require_at_least

# For each axis, how many elements go before it and after it.
Pads = tuple[tuple[Extent, Extent], ...]

# Kernels add a few such lengths in 32-bit integers.
_LONGEST_REACH = 2**29


def add_pads(first: Pads, second: Pads) -> Pads:
    return tuple((a + c, b + d) for (a, b), (c, d) in zip(first, second, strict=True))


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Pads
    # The model asks for SAME padding, so a package does too where its pads would also fit VALID.
    is_same: bool = field(default=False, compare=False, repr=False)

    @staticmethod
    def of(
        kernel: Sequence[Extent],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[Sequence[Extent]] | None = None,
    ) -> "Window":
        ones = (1,) * len(kernel)
        return Window(
            tuple(map(int, kernel)),
            ones if strides is None else tuple(map(int, strides)),
            ones if dilations is None else tuple(map(int, dilations)),
            ((0, 0),) * len(kernel) if pads is None else tuple((as_extent(a), as_extent(b)) for a, b in pads),
        )

    def __post_init__(self) -> None:
        require(len(self.strides) == len(self.dilations) == len(self.pads) == self.rank, f"mixed ranks in {self!r}")
        positive = all(n > 0 for n in (*self.kernel, *self.strides, *self.dilations))
        require(positive, "kernel sizes, strides and dilations must be positive")
        require(all(least(n) >= 0 for pair in self.pads for n in pair), "padding must not be negative")

    @property
    def rank(self) -> int:
        return len(self.kernel)

    @property
    def spans(self) -> tuple[int, ...]:
        """How many input positions the dilated kernel reaches across."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True))

    @property
    def is_padded(self) -> bool:
        return any(pad != (0, 0) for pad in self.pads)

    @property
    def reads_one_pixel(self) -> bool:
        return not self.is_padded and all(n == 1 for n in self.kernel)

    @property
    def is_pointwise(self) -> bool:
        return self.reads_one_pixel and all(n == 1 for n in self.strides)

    def same_padded(self, extents: Sequence[Extent], extra_before: bool = False) -> "Window":
        """This window, padded to give ceil(extent / stride) positions. An odd element goes after, by default."""
        pads = []
        for extent, span, stride in zip(extents, self.spans, self.strides, strict=True):
            total = maximum((divide_up(extent, stride) - 1) * stride + span - extent, 0)
            before = (total + extra_before) // 2
            pads.append((before, total - before))
        return Window(self.kernel, self.strides, self.dilations, tuple(pads), is_same=not extra_before)

    def positions(self, extents: Sequence[Extent]) -> Shape:
        """How often the window fits along each axis."""
        require(len(extents) == self.rank, f"a {self.rank}-D window does not fit {len(extents)} spatial axes")
        if self.is_pointwise:  # A dense layer may have no rows.
            return tuple(extents)
        lengths = (*extents, *self.spans, *self.strides, *self.dilations, *(a + b for a, b in self.pads))
        if max(map(most, lengths), default=0) > _LONGEST_REACH:
            raise Unsupported(f"the window {self} on {list(extents)} reaches over more than {_LONGEST_REACH} elements")
        slack = [n + sum(pad) - span for n, pad, span in zip(extents, self.pads, self.spans, strict=True)]
        for n in slack:
            if not any(size.is_count for size in sizes_in(n)):  # Too little data gives an empty result.
                require_at_least(n, 0, f"the window {list(self.spans)} is larger than its input {list(extents)}")
        return tuple(maximum(n // stride + 1, 0) for n, stride in zip(slack, self.strides, strict=True))

    def taps(self, positions: Shape) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each kernel element, with the index of the part of a padded tensor that it meets."""
        for tap in product(*map(range, self.kernel)):
            axes = zip(tap, self.dilations, self.strides, positions, strict=True)
            yield tap, (slice(None), *(slice(k * d, k * d + maximum((n - 1) * s + 1, 0), s) for k, d, s, n in axes))

    def slide(self, x: Array, fill: float = 0) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each kernel element, with the input that it meets at every window position."""
        padded = self._padded(x, fill) if self.is_padded else x
        return ((tap, padded[index]) for tap, index in self.taps(self.positions(x.shape[1:-1])))

    def _padded(self, x: Array, fill: float) -> Array:
        pads = ((0, 0), *self.pads, (0, 0))
        if prod(shape := [n + sum(pad) for n, pad in zip(x.shape, pads, strict=True)]) > MAX_ELEMENTS:
            raise Unsupported(f"its padded input {shape} has more than {MAX_ELEMENTS} elements")
        return np.pad(x, np.array(pads, int), constant_values=x.dtype.type(fill))

    def __str__(self) -> str:
        parts = ["x".join(map(str, self.kernel)) or "1"]
        for label, values in ("stride", self.strides), ("dilation", self.dilations):
            if any(n != 1 for n in values):
                parts.append(f"{label} {'x'.join(map(str, values))}")
        if self.is_padded:
            parts.append("pad " + ",".join(f"{before}+{after}" for before, after in self.pads))
        return " ".join(parts)
