"""The task that draws random numbers."""

from collections.abc import Iterator

from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ops.random import Random
from nnc.targets import InstructionSet

_CYCLES_PER_VECTOR = 60


def random_tasks(layer: Layer, op: Random, isa: InstructionSet) -> Iterator[Task]:
    stream = tuple(int.from_bytes(op.stream.to_bytes(8, "little")[k : k + 4], "little", signed=True) for k in (0, 4))
    geometry = struct("Geometry", elements=layer.output.size, stream=stream)
    type_ = Instance("Random", "kernels/random.h", (geometry, f"nnc::Distribution::k{op.distribution.title()}"))
    chunks = chunks_for(_CYCLES_PER_VECTOR / isa.lanes, layer.output.size)
    yield layer.dense_task(Kernel(type_, f"random {op.distribution}", chunks=chunks))
