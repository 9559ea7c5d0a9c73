"""The table of converters."""

from collections.abc import Callable
from typing import TypeVar

from nnc.importers.source import Converter

C = TypeVar("C", bound=Converter)

# By operator, and then by the first opset that the converter serves.
CONVERTERS: dict[str, dict[int, Converter]] = {}


def converts(operator: str, since: int = 1) -> Callable[[C], C]:
    def enter(converter: C) -> C:
        CONVERTERS.setdefault(operator, {})[since] = converter
        return converter

    return enter
