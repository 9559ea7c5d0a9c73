"""`x[mask] = value`, which PyTorch exports as a scatter to the mask's NonZero. Only that has a shape that varies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from onnx import NodeProto

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.layers import NodeLayer, attribute_value, domain_of
from nnc.importers.operands import cast, with_rank
from nnc.ir import BOOL, Value


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskedFill(NodeLayer):
    """Its inputs are x, the mask and the value."""


def as_masked_fill(layer: NodeLayer, producers: Mapping[str, NodeProto], is_scalar: Callable[[str], bool]) -> NodeLayer:
    """The layer itself, unless it is such a scatter."""

    def operand(tensor: str, operator: str, **allowed: object) -> str:
        """The first input of the tensor's producer, if that is this operator. Otherwise nothing."""
        node = producers.get(tensor)
        if node is None or node.op_type != operator or domain_of(node) or not node.input or not tensor:
            return ""
        return node.input[0] if all(attribute_value(a) == allowed.get(a.name) for a in node.attribute) else ""

    if len(layer.inputs) != 3 or len(layer.outputs) != 1 or not operand(*layer.outputs, "ScatterND", reduction="none"):
        return layer
    x, places, updates = layer.inputs
    mask = operand(operand(places, "Transpose", perm=(1, 0)), "NonZero")
    value = operand(operand(updates, "Reshape", allowzero=0) or updates, "Expand")
    if not (mask and value and is_scalar(value)):
        return layer
    return MaskedFill(layer.kind, layer.name, (x, mask, value), layer.outputs, node=layer.node, scope=layer.scope)


def masked_fill(x: Value, mask: Value, value: Value) -> Value:
    if mask.shape != x.shape[: mask.rank]:
        raise Unsupported(f"its mask {mask.type} does not cover {x.type}")
    return ops.Where(with_rank(cast(mask, BOOL), x.rank), ops.reshape(value, ()), x)
