"""Tasks that turn a run's sizes into tensors, and a tensor into a size."""

from collections.abc import Iterator

import numpy as np

from nnc import ops
from nnc.backends.cpp import Instance, Method, element_type, literal, struct
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ir import Count, Dim, Extents
from nnc.targets import InstructionSet

_HEADER = "kernels/sizes.h"


def extents_tasks(layer: Layer, op: Extents, isa: InstructionSet) -> Iterator[Task]:
    """The numbers that are the same at all sizes need not fit a geometry's 32 bits."""
    element, dims = element_type(op.type.dtype), list(dict.fromkeys(n for n in op.numbers if isinstance(n, Dim)))
    texts = (
        f"{element}(extents[{dims.index(n)}])" if isinstance(n, Dim) else literal(np.array(n, op.type.dtype))
        for n in op.numbers
    )
    body = tuple(f"out[{k}] = {text};" for k, text in enumerate(texts))
    write = Method(f"void write({element}* out, [[maybe_unused]] const int* extents)", body)
    type_ = Instance("Extents", _HEADER, (struct("Geometry", write, extents=tuple(dims) or (0,)), element))
    yield layer.dense_task(Kernel(type_, "extents"))


def iota_tasks(layer: Layer, op: ops.Iota, isa: InstructionSet) -> Iterator[Task]:
    type_ = Instance("Iota", _HEADER, (struct("Geometry", length=op.length), element_type(op.dtype)))
    yield layer.dense_task(Kernel(type_, "iota", chunks=chunks_for(0.5, op.length)))


def count_tasks(layer: Layer, op: Count, isa: InstructionSet) -> Iterator[Task]:
    size = op.size
    geometry = struct("Geometry", slot=size, least=size.least, most=size.most, step=size.step)
    type_ = Instance("Count", _HEADER, (geometry, element_type(layer.inputs[0].dtype)))
    yield Task((layer.node,), layer.node.inputs, (), lambda _: Kernel(type_, "count", failure=op.problem))
