"""Checking operands, and reading those that must be known at compile time: shapes, axes, weights."""

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Array, Dim, DType, Extent, Value, symbolic
from nnc.ops.quantizing import known_data


def known(value: Value, what: str) -> Array:
    if (data := known_data(value)) is None:
        hint = "if it comes from an input of the model, fix that with --constant NAME=VALUE"
        raise Unsupported(f"its {what} must be known at compile time, but depends on the data", hint)
    return data


def known_ints(value: Value, what: str) -> list[int]:
    return [int(number) for number in known(value, what).reshape(-1)]


def known_extents(value: Value, what: str) -> list[Extent]:
    """Like `known_ints`, but they may depend on the sizes."""
    if value.data is not None or (numbers := symbolic(value)) is None:
        return list(known_ints(value, what))
    return [number if isinstance(number, Dim) else int(number) for number in numbers.flat]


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
