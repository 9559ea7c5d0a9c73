"""The options and operands that operators of several families share."""

from collections.abc import Callable

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.tflite.schema import circle, name_of
from nnc.ir import Value

SAME: int = circle.Padding.Padding.SAME
VALID: int = circle.Padding.Padding.VALID

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "RELU": ops.relu,
    "RELU6": lambda x: ops.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: ops.clip(x, 0 if x.dtype.kind == "u" else -1, 1),
}


def activate(x: Value, fused_activation_function: int) -> Value:
    name = name_of(circle.ActivationFunctionType.ActivationFunctionType, fused_activation_function)
    if name == "NONE":
        return x
    if name not in ACTIVATIONS:  # The schema allows more, but LiteRT's kernels skip or reject them.
        raise Unsupported(f"the fused activation {name} is not supported")
    return ACTIVATIONS[name](x)


def padded(window: ops.Window, padding: int, extents: tuple[int, ...]) -> ops.Window:
    ops.require(padding in (SAME, VALID), f"there is no padding mode {padding}")
    return window.same_padded(extents) if padding == SAME else window
