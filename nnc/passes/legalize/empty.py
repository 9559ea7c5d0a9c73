"""No kernel reads or writes an empty tensor."""

import numpy as np

from nnc.errors import InvalidModel
from nnc.ir import Nested, Node, Op, Value, constant
from nnc.ops import Concat, Conv, ConvTranspose, Gather, Pad, Scatter, broadcast_to, concat
from nnc.passes.rewrite import rewrite


@rewrite(Op)
def fold_empty_operands(node: Node) -> Value | None:
    """An empty operand adds nothing: what is left is the other parts, the fill, the bias or a neutral element."""
    if not node.op.foldable or all(value.size for value in (*node.inputs, *node.outputs)):
        return None
    if len(node.outputs) > 1 or isinstance(node.op, Nested):
        return None  # The other results still need computing; whatever reads an empty one folds.
    result = node.output
    if not result.size:
        return constant(np.empty(result.shape, result.dtype))
    if isinstance(node.op, Concat):
        return concat(node.inputs, node.op.axis)
    if isinstance(node.op, Pad | Conv | ConvTranspose):
        return broadcast_to(node.inputs[-1], result.shape)
    if isinstance(node.op, Scatter):
        return node.inputs[0]
    if isinstance(node.op, Gather):
        raise InvalidModel(f"layer {node.name!r} picks elements from the empty tensor {node.inputs[0].type}")
    return node.rebuilt(*(np.zeros(value.shape, value.dtype) for value in node.inputs))


RULES = [fold_empty_operands]
