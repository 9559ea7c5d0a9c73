"""The options and operands that operators of several families share."""

from collections.abc import Callable

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import known_ints
from nnc.importers.tflite.schema import circle, name_of
from nnc.ir import DType, Value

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


def require_rank(x: Value, rank: int, what: str = "input") -> None:
    ops.require(x.rank == rank, f"its {what} {x.type} must have rank {rank}")


def require_integers(x: Value, what: str) -> None:
    ops.require(x.dtype.kind in "iu", f"its {what} must be integers, not {x.type}")


def integers(operand: Value, what: str, count: int | None = None) -> list[int]:
    """An operand that must be known at compile time."""
    require_integers(operand, what)
    ops.require(count in (None, operand.size), f"its {what} {operand.type} must have {count} element(s)")
    return known_ints(operand, what)


def integer(operand: Value, what: str) -> int:
    return integers(operand, what, count=1)[0]


def pairs(operand: Value, what: str, count: int) -> list[tuple[int, int]]:
    """How much goes before and after each of `count` axes."""
    numbers = integers(operand, what, 2 * count)
    ops.require(min(numbers, default=0) >= 0, f"its {what} {numbers} must not be negative")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else ops.Cast(dtype)(x)


def with_rank(x: Value, rank: int) -> Value:
    """Adds axes at the end, where broadcasting would add them at the start."""
    return ops.reshape(x, x.shape + (1,) * (rank - x.rank))
