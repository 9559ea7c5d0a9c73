"""The task that reads the caller's pixels."""

from collections.abc import Iterator
from math import prod

from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import claims_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ops.pixels import LUMA, ReadPixels
from nnc.targets import InstructionSet


def pixel_tasks(layer: Layer, op: ReadPixels, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    *rows, width, in_bytes = x.shape
    positions = struct("Pixel", in_bytes=in_bytes, count=len(op.positions), positions=op.positions, luma=LUMA)
    type_ = Instance(
        "ReadPixels", "kernels/pixels.h", (struct("Geometry", rows=prod(rows), width=width), positions, op.is_luma)
    )
    kernel = Kernel(type_, f"pixels, {op.source} to {op.result}", claims=claims_for(x.size / 4), takes_row_stride=True)
    yield layer.dense_task(kernel)
