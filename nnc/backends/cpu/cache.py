"""Tasks that append to a cache."""

from collections.abc import Iterator
from math import prod

from nnc import ops
from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.targets import InstructionSet


def append_tasks(layer: Layer, op: ops.Append, isa: InstructionSet) -> Iterator[Task]:
    past, new, kept = layer.inputs
    geometry = struct(
        "Geometry",
        batch=past.shape[0],
        lines=prod(past.shape[1 : op.axis]),
        row_bytes=prod(past.shape[op.axis + 1 :]) * past.dtype.itemsize,
        past=past.shape[op.axis],
        added=new.shape[op.axis],
        extent=op.extent,
    )
    check = Instance("LengthsFit", "kernels/cache.h", (geometry,))
    failure = f"layer {layer.node.name!r}: {op.problem}"
    yield Task((layer.node,), (kept,), (), lambda _: Kernel(check, "check lengths", failure=failure))
    type_ = Instance("Append", "kernels/cache.h", (geometry,))
    yield layer.dense_task(Kernel(type_, "append", chunks=chunks_for(1 / isa.lanes, layer.output.size)))
