"""What a backend offers the sequencer: tasks, which become kernels once their tensors have places."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from nnc.backends.cpp import Instance
from nnc.ir import Array, Graph, Node, Value

# A tensor is rows of its last axis. Its pitch is the distance, in elements, from one row to the next.
Pitches = Callable[[Value], int]


@dataclass(frozen=True, eq=False)
class Kernel:
    """An instantiation of a template in cpp_runtime/kernels/, whose args.h has the contract."""

    device: ClassVar[str] = "cpu"

    type: Instance
    method: str  # For people: "winograd F(4x4,3x3), 6x64 tile".
    parameters: Array | None = None  # Packed as the kernel reads them.
    scratch_bytes: int = 0  # For each thread.
    claims: int = 0  # Into how many ranges to cut each thread's share of the work; 0: too little work to share.
    failure: str | None = None  # Set for a check, which computes nothing: what to report when it does not hold.


@dataclass(frozen=True)
class Embedding:
    """`part` is the elements of `whole` from `offset` on: all in one run, or else the same columns of every row."""

    part: Value
    whole: Value
    offset: int = 0
    contiguous: bool = True


@dataclass(frozen=True, eq=False)
class Task:
    """One kernel call's worth of a graph."""

    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    kernel: Callable[[Pitches], Kernel]
    accepts_pitch: bool = False  # Otherwise all its tensors are dense.
    overwritable: tuple[Value, ...] = ()  # Inputs whose memory the output may share, element for element.
    embedding: Embedding | None = None  # For a copy: the placement that would make it needless.
    bodies: tuple["Body", ...] = ()  # For a branch or a loop, whose kernel runs them: see cpp_runtime/model/flow.h.


@dataclass(frozen=True, eq=False)
class Body:
    graph: Graph
    tasks: list[Task]
    runs: int = 1  # How often one call runs it, as far as that is known.
