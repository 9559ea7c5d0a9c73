"""Tasks for the operators whose reads or writes depend on the data."""

from collections.abc import Iterator
from math import prod

from nnc import ops
from nnc.backends.cpp import Instance, element_type, struct
from nnc.backends.cpu.formulas import scalar_formula
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.geometry import Lines
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.targets import InstructionSet

_CANDIDATE_BYTES = 12


def top_k_tasks(layer: Layer, op: ops.TopK, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    outer, extent, inner = Lines.around(x.shape, op.axis, op.axis)
    geometry = struct("Geometry", outer=outer, extent=extent, inner=inner, k=op.k, largest=op.largest)
    type_ = Instance("TopK", "kernels/ranking.h", (geometry, element_type(x.dtype)))
    entry_bytes = 2 * max(x.dtype.itemsize, 4)
    cycles = 2 * x.size + 20 * outer * inner * op.k * op.k.bit_length()
    yield layer.dense_task(Kernel(type_, f"top {op.k}", scratch_bytes=entry_bytes * op.k, chunks=chunks_for(cycles)))


def suppress_tasks(layer: Layer, op: ops.Suppress, isa: InstructionSet) -> Iterator[Task]:
    images, classes, boxes = layer.inputs[1].shape
    geometry = struct(
        "Geometry",
        images=images,
        classes=classes,
        boxes=boxes,
        count=op.count,
        score_threshold=float(op.score_threshold),
        overlap_threshold=float(op.overlap_threshold),
        decay=float(op.decay),
    )
    type_ = Instance("Suppress", "kernels/ranking.h", (geometry,))
    chunks = chunks_for(images * classes * (4 * boxes + 10 * op.count**2))
    yield layer.dense_task(
        Kernel(type_, "non-maximum suppression", scratch_bytes=_CANDIDATE_BYTES * boxes, chunks=chunks)
    )


def scatter_tasks(layer: Layer, op: ops.Scatter, isa: InstructionSet) -> Iterator[Task]:
    x, places, updates = layer.inputs
    geometry = struct("Geometry", rows=x.shape[0], inner=prod(x.shape[1:]), count=places.size)
    combine = scalar_formula(ops.Formula.of(op.combine, 2), [x.dtype] * 2) if op.combine else "nnc::Replace"
    type_ = Instance("Scatter", "kernels/scatter.h", (geometry, combine, element_type(x.dtype)))
    # Every range reads all the places, so a thread takes its share whole.
    yield layer.dense_task(Kernel(type_, "scatter", chunks=min(chunks_for(x.size / isa.lanes + updates.size), 1)))
