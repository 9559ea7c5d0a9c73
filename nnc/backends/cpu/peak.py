"""A model that does nothing but multiply and add, to measure what a core can do at best."""

from nnc import ops
from nnc.backends.copies import copy_tasks
from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.walks import copy_kernel
from nnc.backends.kernel import Kernel, Task
from nnc.ir import Graph, placeholder
from nnc.targets import InstructionSet

_STEPS = 500_000


def peak_task(isa: InstructionSet) -> tuple[Graph, list[Task], int]:
    """A graph, the tasks to sequence it with, and the operations in one run. The graph only gives the interface."""
    x = placeholder("x", (isa.lanes,))
    graph = Graph([x], {"y": ops.Neg(x, name="peak")})
    stand_in, output = graph.nodes
    chains = max(rows * vectors for vectors, rows in enumerate(isa.tiles, start=1))  # As many as a tile has sums.
    kernel = Kernel(Instance("Peak", "kernels/peak.h", (struct("Geometry", steps=_STEPS, chains=chains),)), "peak")
    task = Task((stand_in,), stand_in.inputs, stand_in.outputs, lambda _: kernel)
    return graph, [task, *copy_tasks(output, copy_kernel)], 2 * _STEPS * chains * isa.lanes
