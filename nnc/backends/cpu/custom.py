"""The task of a custom operator: one call of the user's kernel, on dense tensors."""

from collections.abc import Iterator

from nnc.backends.cpp import Instance
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ops.custom import Custom
from nnc.targets import InstructionSet

_MESSAGE_BYTES = 1024  # As in cpp_runtime/model/custom.h.


def custom_tasks(layer: Layer, op: Custom, isa: InstructionSet) -> Iterator[Task]:
    type_ = Instance("Custom", "model/custom.h", ())
    kernel = Kernel(type_, f"custom operator {op.kind}", scratch_bytes=_MESSAGE_BYTES + op.scratch_bytes)
    yield layer.dense_task(kernel)
