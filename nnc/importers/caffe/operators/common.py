"""Reading fields."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from nnc.errors import Unsupported

T = TypeVar("T")

# A repeated field, as the prototxt gives it.
Repeated: TypeAlias = T | list[T] | None
# An enum's value, by name or by number.
Enum = str | int


def enum_name(what: str, value: Enum, names: Sequence[str]) -> str:
    """`names` are in the order of their numbers."""
    for number, name in enumerate(names):
        if value == number or str(value).upper() == name:
            return name
    raise Unsupported(f"its {what} {value} is none of {', '.join(names)}")
