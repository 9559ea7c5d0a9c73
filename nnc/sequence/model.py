"""The sequenced IR: a table of tensors and a flat list of actions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from nnc.backends.kernel import Kernel
from nnc.ir import Array, TensorType

# Of the arena, the weights, and everything placed in either: a cache line, and the widest vector.
ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Storage(StrEnum):
    INPUT = "input"  # The caller's buffer; never written.
    PERSISTENT = "persistent"  # Outlives the run: the caller's output buffer.
    TEMPORARY = "temporary"  # In the arena.
    CONSTANT = "constant"  # In the weights.


@dataclass(frozen=True, eq=False)
class Tensor:
    """Memory of its own, or a view that starts `offset` bytes into `base`, with `pitch` elements from row to row."""

    name: str
    type: TensorType
    storage: Storage
    space: str = "host"
    base: Tensor | None = None
    offset: int = 0
    pitch: int | None = None  # None: dense.

    @property
    def owner(self) -> Tensor:
        """The tensor whose memory this is. A base is never itself a view."""
        return self.base or self


@dataclass(frozen=True, eq=False)
class CreateTemp:
    tensor: Tensor


@dataclass(frozen=True, eq=False)
class DestroyTemp:
    tensor: Tensor


@dataclass(frozen=True, eq=False)
class CallFunction:
    kernel: Kernel
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    parameters: int | None  # The offset of the kernel's parameters in the weights.
    scratch: Tensor | None  # A temporary, for the calling thread. Each further thread has its own after the arena.
    layers: tuple[str, ...]  # The source model's names for what this computes.
    flops: int
    device: str = "cpu"

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return (*self.inputs, *self.outputs, *([self.scratch] if self.scratch else []))


class Transpose(CallFunction):
    """A call that only converts a tensor to another layout."""


Action = CreateTemp | DestroyTemp | CallFunction


@dataclass(frozen=True)
class Arena:
    offsets: Mapping[Tensor, int]  # Of each temporary that owns memory.
    size: int  # For one thread.
    worker_scratch: int  # What each further thread adds.
    peak_live_bytes: int  # No plan of these actions can be smaller.

    def size_for(self, threads: int) -> int:
        return self.size + (threads - 1) * self.worker_scratch


@dataclass(frozen=True)
class Weights:
    parts: tuple[tuple[int, Array], ...]  # Each contiguous array with its offset, ascending.
    offsets: Mapping[Tensor, int]  # Of each constant tensor.
    size: int

    def chunks(self) -> Iterator[memoryview]:
        """The blob, piece by piece, without a copy of the whole."""
        for _, array in self.parts:
            yield array.reshape(-1).view("uint8").data
            yield memoryview(bytes(aligned(array.nbytes) - array.nbytes))


@dataclass(frozen=True)
class Sequence:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    tensors: tuple[Tensor, ...]
    actions: tuple[Action, ...]
    arena: Arena
    weights: Weights

    @property
    def calls(self) -> list[CallFunction]:
        return [action for action in self.actions if isinstance(action, CallFunction)]
