"""Which nodes the GPU can compute, and their tasks."""

from collections.abc import Callable, Iterator
from typing import Any

from nnc import ops
from nnc.backends.copies import COPIES
from nnc.backends.kernel import Task
from nnc.backends.layer import Layer
from nnc.backends.opencl import tensors
from nnc.backends.opencl.gpus import Gpu
from nnc.backends.opencl.preamble import LANES, can_spell
from nnc.backends.opencl.windows import window_tasks
from nnc.ir import FLOAT32, Node, Op, Value, is_sized

_TASKS: dict[type[Op], Callable[[Layer, Any, Gpu], Iterator[Task]]] = {
    **dict.fromkeys((ops.Conv, ops.MaxPool, ops.AveragePool), window_tasks),
    **dict.fromkeys((ops.Formula, ops.Function, ops.Division), tensors.map_tasks),
    **dict.fromkeys((ops.Reduce, ops.Softmax, ops.Normalize), tensors.line_tasks),
    **dict.fromkeys(COPIES, tensors.move_tasks),
    ops.Gather: tensors.gather_tasks,
    ops.MatMul: tensors.matmul_tasks,
    ops.Pad: tensors.pad_tasks,
    ops.Resize: tensors.resize_tasks,
}


def is_move(node: Node) -> bool:
    return isinstance(node.op, (*COPIES, ops.Gather, ops.Pad))


def tensor_inputs(node: Node) -> list[Value]:
    """Those that its kernel reads as they are, and not packed into its parameters."""
    layer = Layer.of(node)
    packs = isinstance(layer.op, ops.Conv | ops.Gather | ops.Resize)
    return [*(layer.inputs[:1] if packs else layer.inputs), *layer.operands]


def has_kernel(node: Node) -> bool:
    """For a node of a legalised graph."""
    layer = Layer.of(node)
    op = layer.op
    if type(op) not in _TASKS or is_sized(op, *(value.shape for value in (*node.inputs, node.output))):
        return False  # A kernel is specialised for its shapes when the program is built.
    if any(value.size == 0 for value in (*node.inputs, node.output)):
        return False
    if isinstance(op, ops.Resize) and any(table.data is None for table in layer.inputs[1:]):
        return False
    if any(value.dtype != FLOAT32 for value in (*tensor_inputs(node), node.output)):
        return False
    if any(isinstance(user.op, ops.Requantize) for user in node.output.users):
        return False  # A quantized layer's multiplier, whose bits are promised.
    if isinstance(op, ops.Gather):  # Only the CPU can report an index that is out of range.
        return op.is_in_range(*layer.inputs)
    formula = ops.Formula.of(op, len(node.inputs)) if isinstance(op, ops.Pointwise) else layer.epilogue
    return (formula is None or can_spell(formula)) and not layer.straddles_rows(LANES)


def node_tasks(node: Node, gpu: Gpu) -> Iterator[Task]:
    layer = Layer.of(node)
    return _TASKS[type(layer.op)](layer, layer.op, gpu)
