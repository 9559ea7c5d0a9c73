"""Evenly spaced indices along an axis: Python's `range`, for extents that may depend on the sizes."""

from dataclasses import dataclass

from nnc.ir import Extent, as_extent, divide_up, is_positive, least, maximum, minimum, most


@dataclass(frozen=True)
class Span:
    """start, start + step and so on. Spans of the same indices are equal."""

    start: Extent
    length: Extent
    step: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", length := as_extent(self.length))
        object.__setattr__(self, "start", 0 if length == 0 else as_extent(self.start))
        object.__setattr__(self, "step", 1 if most(length) <= 1 else int(self.step))

    @staticmethod
    def of(kept: slice, extent: Extent) -> "Span":
        """What Python's slicing keeps of an axis."""
        step = 1 if kept.step is None else int(kept.step)
        low, high = (0, extent) if step > 0 else (-1, extent - 1)

        def clamped(index: Extent | None, default: Extent) -> Extent:
            if index is None:
                return default
            index = as_extent(index)
            return minimum(maximum(index + extent * is_positive(-index), low), high)

        start, stop = clamped(kept.start, low if step > 0 else high), clamped(kept.stop, high if step > 0 else low)
        return Span(start, maximum(divide_up(stop - start, step), 0), step)

    @property
    def last(self) -> Extent:
        return self.start + (self.length - 1) * self.step

    @property
    def slice(self) -> slice:
        """For fixed extents. One that runs down to 0 would stop at -1, which to a slice is the last element."""
        stop = self.start + self.length * self.step
        return slice(self.start, stop if stop >= 0 else None, self.step) if self.length else slice(0)

    def is_within(self, extent: Extent) -> bool:
        """At all sizes at which it has any index."""
        low, high = (self.start, self.last) if self.step > 0 else (self.last, self.start)
        margins = (low, extent - 1 - high)
        return all(least(n) >= 0 or least(n * is_positive(self.length)) >= 0 for n in margins)

    def shifted(self, by: Extent) -> "Span":
        return Span(self.start + by, self.length, self.step)

    def __getitem__(self, inner: "Span") -> "Span":
        return Span(self.start + inner.start * self.step, inner.length, inner.step * self.step)

    def __repr__(self) -> str:
        return f"{self.start}:{self.start + self.length * self.step}" + f":{self.step}" * (self.step != 1)
