"""The flatbuffer bindings. Circle's schema extends TFLite's, so they read both."""

from typing import Any

from circle_schema.v0_10 import circle as _bindings

circle: Any = _bindings  # They have no annotations.
BUILTINS = circle.BuiltinOperator.BuiltinOperator


def name_of(enumeration: type, code: int) -> str:
    """The schema's name for a code, or the number itself if it is newer than the bindings."""
    return next((name for name, value in vars(enumeration).items() if value == code), f"#{code}")
