"""Operators that only choose or pass on values."""

from onnx import GraphProto

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import known_int, scalar
from nnc.importers.onnx.operators.table import converts
from nnc.importers.operands import known
from nnc.ir import Value, constant

EXPORT_FOR_INFERENCE = "export the model in evaluation mode"


@converts("Identity")
def identity(x: Value) -> Value:
    return x


@converts("Dropout")
def dropout(
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    is_test: int = 0,
    seed: int = 0,
) -> list[Value]:
    drops_nothing = rate is not None and rate.data is not None and not rate.data.any()
    if training is not None and not drops_nothing and known_int(training, "training mode"):
        raise Unsupported("its result is random in training mode", EXPORT_FOR_INFERENCE)
    return [x, ops.broadcast_to(constant(True), x.shape)]


@converts("If")
def branch(
    condition: Value, *captured: Value, then_branch: GraphProto, else_branch: GraphProto, layer: NodeLayer
) -> list[Value]:
    live = then_branch if known(scalar(condition, "condition"), "condition") else else_branch
    return layer.scope.inline_branch(live, dict(zip(layer.inputs[1:], captured, strict=True)))
