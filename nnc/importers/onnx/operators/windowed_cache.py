"""The cache of a GroupQueryAttention with `sliding_window_cache`."""

from typing import NamedTuple

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import INT32, Extent, Value, is_sized, least


class WindowedCache(NamedTuple):
    """A cache that holds the latest positions. When it overflows, it drops all but those in the window."""

    capacity: Extent
    size: int

    @classmethod
    def of(cls, capacity: Extent, size: int) -> "WindowedCache | None":
        """None for a cache that starts shorter than the window. That can only grow, like any other."""
        ops.require(size > 0, "its cache holds a window, but it has no local_window_size")
        if least(capacity) >= size:
            return cls(capacity, size)
        if not is_sized(capacity) and capacity:
            raise Unsupported(f"its cache of {capacity} is shorter than its window", f"make it at least {size} long")
        return None

    def in_cache(self, kept: Value, lengths: Value) -> tuple[Value, Value, Value]:
        """Both counted from the oldest position that is left, and how many more positions this step drops."""
        before, after = self._dropped(kept), self._dropped(lengths)
        return ops.Sub(kept, before), ops.Sub(lengths, before), ops.Sub(after, before)

    def _dropped(self, length: Value) -> Value:
        beyond = ops.Max(ops.Sub(length, self.size), 0)
        return ops.Sub(beyond, ops.FloorMod(beyond, self.capacity - self.size + 1))

    def without_first(self, x: Value, count: Value) -> Value:
        batch, heads, rows, depth = x.shape
        places = ops.Min(ops.Add(count, ops.arange(self.capacity, INT32)), rows - 1)
        starts = ops.Mul(ops.reshape(ops.arange(batch * heads, INT32), (batch, heads, 1, 1)), rows)
        picked = ops.Gather(0)(ops.reshape(x, (batch * heads * rows, depth)), ops.Add(starts, places))
        return ops.reshape(picked, (batch, heads, self.capacity, depth))
