"""Bounds on the work that a model can cause. A few bytes can ask for terabytes of constants, or a billion layers.

Each bound is a fixed part and a part in proportion to what the model stores, so a large model needs no setting.
A valid model that computes much from little needs NNC_NO_LIMITS. docs/limits.md states them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np
import numpy.typing as npt

from nnc.errors import Unsupported
from nnc.ir.types import INT64, Array

_BASE_STEPS, _STORED_BYTES_PER_STEP = 200_000, 4
_BASE_BYTES, _BYTES_PER_STORED_BYTE = 2**30, 64
_BASE_FLOPS, _FLOPS_PER_STORED_BYTE = 10**10, 10_000
_DEEPEST_NESTING = 48
_ARRAYS_PER_TABLE = 4
_ENDLESS_BYTES = 2**64

_CUT_IT = "if the file is not damaged, cut that part away with --inputs or --outputs"
_WAY_OUT = f"{_CUT_IT}, or set NNC_NO_LIMITS=1"


@dataclass
class _Budget:
    stored: int
    steps: int = 0
    bytes: int = 0
    flops: int = 0
    depth: int = 0
    files: set[Path] = field(default_factory=set)


_current: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def bounded(stored_bytes: int) -> Iterator[None]:
    """Bounds the block, for a model of this size. Outside one, nothing is counted."""
    is_lifted = os.environ.get("NNC_NO_LIMITS", "").lower() in ("1", "true", "yes", "on")
    token = _current.set(_Budget(_ENDLESS_BYTES if is_lifted else stored_bytes))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def nested() -> Iterator[None]:
    """Around a function, a branch or a loop's body."""
    budget = _current.get() or _Budget(0)
    require_depth(budget.depth + 1)
    budget.depth += 1
    try:
        yield
    finally:
        budget.depth -= 1


def require_depth(depth: int) -> None:
    if depth > _DEEPEST_NESTING:
        raise Unsupported(f"functions, branches and loops are nested more than {_DEEPEST_NESTING} deep", _CUT_IT)


def count_stored(size: int) -> None:
    """The model has turned out to be larger, as it is when it is unpacked."""
    if budget := _current.get():
        budget.stored += size


def read_part(file: Path, size: int) -> None:
    """Call it before reading from a further file of the model. Many tensors may name the same bytes."""
    if (budget := _current.get()) and file not in budget.files:
        budget.files.add(file)
        count_stored(file.stat().st_size)
    spend_bytes(size)


def spend_steps(count: int = 1) -> None:
    """A step is a layer or an operator that is made or computed. Once they run out, every further one is refused."""
    if budget := _current.get():
        budget.steps += count
        require_steps(0)


def require_steps(count: int) -> None:
    """Refuses at once what would run out of steps."""
    if budget := _current.get():
        most = _BASE_STEPS + budget.stored // _STORED_BYTES_PER_STEP
        if budget.steps + count > most:
            raise Unsupported(f"the model expands into more than {most:,} operations", _WAY_OUT)


def spend_flops(count: int) -> None:
    if budget := _current.get():
        if budget.flops + count > (most := _BASE_FLOPS + budget.stored * _FLOPS_PER_STORED_BYTE):
            raise Unsupported(f"computing the model's constants takes more than {most:,} operations", _WAY_OUT)
        budget.flops += count


def require_room(size: int) -> None:
    """Call it before making further constants of `size` bytes."""
    if budget := _current.get():
        require_total(budget.bytes + size)


def require_total(size: int) -> None:
    if (budget := _current.get()) and size > (most := _BASE_BYTES + budget.stored * _BYTES_PER_STORED_BYTE):
        needed, allowed = (f"{count / 2**20:,.0f} MiB" for count in (size, most))
        raise Unsupported(f"the model asks for {needed} of constants, and one of its size may have {allowed}", _WAY_OUT)


def spend_bytes(size: int) -> None:
    require_room(size)
    if budget := _current.get():
        budget.bytes += size


def reserve(*shape: int, dtype: npt.DTypeLike = INT64) -> None:
    """Call it before numpy makes an array whose size the model chooses."""
    spend_bytes(prod(max(int(extent), 0) for extent in shape) * np.dtype(dtype).itemsize)


def require_table(*shape: int) -> None:
    """Call it before numpy works out a table of this shape, which takes a few arrays of 64-bit numbers at once."""
    require_room(_ARRAYS_PER_TABLE * INT64.itemsize * prod(max(int(extent), 0) for extent in shape))


def arange(count: int, dtype: npt.DTypeLike = INT64) -> Array:
    """0 to count - 1, as the start of a table."""
    require_table(count)
    reserve(count, dtype=dtype)
    return np.arange(count, dtype=dtype)
