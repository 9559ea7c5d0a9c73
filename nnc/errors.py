"""The failures that users are expected to meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """Any expected failure. The message names the cause; the hint names the way out."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class InvalidModel(Error):
    """The model breaks the rules of its own format or operators."""


class Unsupported(Error):
    """The model is valid, but uses something that nnc cannot compile."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> Error:
    """The error for a mistyped name: it offers the nearest known ones."""
    names = list(known)
    if nearest := get_close_matches(name, names, n=3):
        hint = "did you mean " + " or ".join(map(repr, nearest)) + "?"
    else:
        hint = "choose from " + ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return Error(f"unknown {what} {name!r}", hint if names else None)
