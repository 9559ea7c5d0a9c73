"""The kinds of GPU that kernels are planned for. Any plan is right on any device; only its speed differs."""

from dataclasses import dataclass, replace

import numpy as np

from nnc.errors import Unsupported, shell_word
from nnc.ir import FLOAT16, FLOAT32, Array, DType, divide_up
from nnc.targets import Target

PRECISIONS = {"float32": FLOAT32, "float16": FLOAT16}

_FLOAT16_OVERFLOW = np.float32(65520)
LARGEST_GROUP = 256
FEWEST_SPLIT_STEPS = 4  # A shorter share of a sum is not worth joining.


@dataclass(frozen=True)
class Gpu:
    busy_items: int  # So many work items hide the latency of memory.
    most_split: int  # Over how many work items one sum may be spread, through local memory.
    group: int
    unrolled: bool  # Whether there are registers for the loads of several steps at once.
    dtype: DType = FLOAT32  # In which tensors and weights are stored.

    def tile(self, rows: int, others: int, splits: int = 1) -> int:
        """The most of `rows` that a work item can take while the GPU stays busy, with `others` items for each tile."""
        busy = (n for n in (4, 2) if n <= rows and divide_up(rows, n) * others * splits >= self.busy_items)
        return next(busy, 1)

    def splits(self, steps: int) -> list[int]:
        """The ways to spread a sum of `steps`, ascending."""
        return [n for n in (1, 2, 4, 8, 16, 32) if n == 1 or n <= min(self.most_split, steps // FEWEST_SPLIT_STEPS)]

    def split(self, items: int, splits: list[int]) -> int:
        return next((n for n in splits if items * n >= self.busy_items), splits[-1])

    def group_for(self, items: int, split: int) -> int:
        return min(self.group, LARGEST_GROUP // split, 1 << (items - 1).bit_length())

    def can_store(self, array: Array) -> bool:
        return self.dtype != FLOAT16 or not (np.isfinite(array) & (abs(array) >= _FLOAT16_OVERFLOW)).any()

    def stored(self, array: Array, layer: str) -> Array:
        if not self.can_store(array):
            raise Unsupported(
                f"layer {layer!r} has a constant that is too large for float16",
                f"use --gpu-precision float32, or --pin {shell_word(layer)}=cpu",
            )
        return array.astype(self.dtype, copy=False)


# Four cores of up to 256 threads, few registers, and local memory that is ordinary memory.
MALI = Gpu(busy_items=2048, most_split=1, group=64, unrolled=False)
# Tens of multiprocessors, which a layer at batch 1 cannot fill with its outputs alone.
LARGE = Gpu(busy_items=49152, most_split=16, group=128, unrolled=True)


def gpu_for(target: Target, precision: str = "float32") -> Gpu:
    return replace(MALI if target.architecture in ("armv7", "aarch64") else LARGE, dtype=PRECISIONS[precision])
