"""Checking parsed JSON against type annotations."""

from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict


def misfit(value: Any, annotation: Any, place: str = "") -> str | None:
    """The first thing in `value` that the annotation rules out. Integers count things; further keys are allowed."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    parts: list[tuple[Any, Any, str]] = []
    if kind is UnionType:
        return None if value is None else misfit(value, arguments[0], place)  # Always `X | None`.
    if is_typeddict(kind) and isinstance(value, dict):
        if missing := sorted(kind.__required_keys__ - value.keys()):
            return f"{place or 'it'} lacks {', '.join(missing)}"
        hints = get_type_hints(kind)
        parts = [(value[key], hints[key], f"{place}.{key}".lstrip(".")) for key in hints if key in value]
    elif kind is list and isinstance(value, list):
        parts = [(item, arguments[0], f"{place}[{k}]") for k, item in enumerate(value)]
    elif kind is dict and isinstance(value, dict):
        parts = [(item, arguments[1], f"{place}.{key}") for key, item in value.items()]
    elif not _is_a(value, kind):
        return f"{place} cannot be {value!r:.60}"
    return next(filter(None, (misfit(*part) for part in parts)), None)


def _is_a(value: Any, kind: Any) -> bool:
    if kind is int:
        return type(value) is int and value >= 0
    return kind is Any or type(value) is kind or (kind is float and type(value) is int)
