"""Which nodes the GPU can compute, and their tasks."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

from nnc import ops
from nnc.backends.cpu.formulas import as_formula
from nnc.backends.cpu.layer import Layer
from nnc.backends.cpu.tensors import as_lines
from nnc.backends.kernel import Task
from nnc.backends.opencl import tensors
from nnc.backends.opencl.gpus import Gpu
from nnc.backends.opencl.preamble import can_spell
from nnc.backends.opencl.windows import window_tasks
from nnc.ir import FLOAT32, Node, Op, Value

_MOVES = (ops.Transpose, ops.Slice, ops.Broadcast, ops.Concat, ops.Reshape)
_TASKS: dict[type[Op], Callable[[Layer, Any, Gpu], Iterator[Task]]] = {
    **dict.fromkeys((ops.Conv, ops.MaxPool, ops.AveragePool), window_tasks),
    **dict.fromkeys((ops.Formula, ops.Function), tensors.map_tasks),
    **dict.fromkeys((ops.Reduce, ops.Softmax, ops.Normalize), tensors.line_tasks),
    **dict.fromkeys(_MOVES, tensors.move_tasks),
    ops.Gather: tensors.gather_tasks,
    ops.MatMul: tensors.matmul_tasks,
    ops.Pad: tensors.pad_tasks,
    ops.Resize: tensors.resize_tasks,
}


def is_move(node: Node) -> bool:
    return isinstance(node.op, (*_MOVES, ops.Gather, ops.Pad))


def tensor_inputs(node: Node) -> list[Value]:
    """Those that its kernel reads as they are, and not packed into its parameters."""
    layer = Layer.of(node)
    packs = isinstance(layer.op, ops.Conv | ops.Gather | ops.Resize)
    return [*(layer.inputs[:1] if packs else layer.inputs), *layer.operands]


def has_kernel(node: Node) -> bool:
    """For a node of a legalised graph."""
    layer = Layer.of(node)
    op = layer.op
    if type(op) not in _TASKS or not all(value.size for value in (*node.inputs, node.output)):
        return False
    if any(value.dtype != FLOAT32 for value in (*tensor_inputs(node), node.output)):
        return False
    if any(isinstance(user.op, ops.Requantize) for user in node.output.users):
        return False  # A quantized layer's multiplier, whose bits are promised.
    if isinstance(op, ops.Gather):  # Only the CPU can report an index that is out of range.
        places, extent = layer.inputs[1].data, layer.inputs[0].shape[op.axis]
        return places is not None and bool(-extent <= int(places.min()) and int(places.max()) < extent)
    formula = as_formula(op, len(node.inputs)) if isinstance(op, ops.Pointwise) else layer.epilogue
    return (formula is None or can_spell(formula)) and not (layer.operands and _straddles_rows(layer))


def node_tasks(node: Node, gpu: Gpu) -> Iterator[Task]:
    layer = Layer.of(node)
    return _TASKS[type(layer.op)](layer, layer.op, gpu)


def _straddles_rows(layer: Layer) -> bool:
    """Whether a vector of results can span two rows of the output, which an epilogue's operands cannot."""
    shape = layer.output.shape
    if isinstance(layer.op, ops.Normalize):
        lines, channels = as_lines(shape, layer.op.axes), prod(shape[-1:])
        return channels % 4 != 0 and lines["inner" if lines["inner"] != 1 else "extent"] not in (1, channels)
    return isinstance(layer.op, ops.Resize) and layer.op.axes[-1] != len(shape) - 2
