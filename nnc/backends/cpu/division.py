"""The check that comes before a division of integers."""

from collections.abc import Iterator

from nnc import ops
from nnc.backends.cpp import Instance, element_type
from nnc.backends.cpu.walks import walk_geometry
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.strides import Access
from nnc.ir import Node
from nnc.ops.checks import broadcast_shape


def divisor_checks(node: Node) -> Iterator[Task]:
    """For an elementwise node. Fusion leaves a division that may fail by itself."""
    op = node.op
    if not isinstance(op, ops.Division) or not op.may_fail(node.inputs):
        return
    operands = tuple(op.deciding(node.inputs))
    shape = broadcast_shape(*(x.shape for x in operands))

    def kernel(pitch: Pitches) -> Kernel:
        geometry = walk_geometry(shape, [Access.of(x, pitch, shape) for x in operands])
        type_ = Instance("NoZeroDivisor", "kernels/map.h", (geometry, element_type(node.output.dtype), op.is_power))
        return Kernel(type_, "check divisors", failure=f"layer {node.name!r}: {op.problem}")

    yield Task((node,), operands, (), kernel, accepts_pitch=True)
