"""Reading the operands that must be known at compile time: shapes, axes, weights."""

from nnc.errors import Unsupported
from nnc.ir import Array, Value


def known(value: Value, what: str) -> Array:
    if value.data is None:
        hint = "if it comes from an input of the model, fix that with --constant NAME=VALUE"
        raise Unsupported(f"its {what} must be known at compile time, but depends on the data", hint)
    return value.data


def known_ints(value: Value, what: str) -> list[int]:
    return [int(number) for number in known(value, what).reshape(-1)]
