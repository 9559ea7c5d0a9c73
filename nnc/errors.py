"""The failures that users are expected to meet."""

import re
import shlex
from collections.abc import Collection, Iterable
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


def shell_word(text: str) -> str:
    """A model's name in a hint that will be pasted into a shell. Inside a word, # starts no comment."""
    return text if re.fullmatch(r"[\w./][\w./,:#-]*", text) else shlex.quote(text)


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint with the nearest known names, if any is near. Letter case counts for nothing."""
    by_folded = {each.casefold(): each for each in known}
    nearest = [by_folded[match] for match in get_close_matches(str(name).casefold(), by_folded, n=3)]
    return "did you mean " + " or ".join(map(repr, nearest)) + "?" if nearest else None


def unknown_name(what: str, name: str, known: Iterable[str]) -> Error:
    """The error for a mistyped name: it offers the nearest known ones."""
    names = list(known)
    if not (hint := did_you_mean(name, names)):
        hint = "choose from " + ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return Error(f"unknown {what} {name!r}", hint if names else None)


def require_known(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown_name(what, str(name), known)
