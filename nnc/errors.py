"""The failures that users are expected to meet."""

import re
import shlex
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher, get_close_matches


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
    """A hint with the known names that `name` may be a slip for, if any. Letter case counts for nothing."""
    typed, by_folded = str(name).casefold(), {each.casefold(): each for each in known}
    similar = get_close_matches(typed, by_folded, n=20, cutoff=0.45)
    nearest = [by_folded[match] for match in similar if _is_slip(typed, match)][:3]
    return "did you mean " + " or ".join(map(repr, nearest)) + "?" if nearest else None


def _is_slip(typed: str, meant: str) -> bool:
    """A part of the name, or the name with about one wrong character in five. Unrelated names also share a few."""
    shared = sum(block.size for block in SequenceMatcher(None, typed, meant).get_matching_blocks())
    wrong = max(len(typed), len(meant)) - shared
    only_adds_or_drops = shared == min(len(typed), len(meant))
    return wrong <= max(1, len(typed) // (4 if only_adds_or_drops else 5)) or (len(typed) >= 3 and typed in meant)


def unknown_name(what: str, name: str, known: Iterable[str]) -> Error:
    """The error for a mistyped name: it offers the nearest known ones."""
    names = list(known)
    if not (hint := did_you_mean(name, names)):
        hint = "choose from " + ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return Error(f"unknown {what} {name!r}", hint if names else None)


def require_known(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown_name(what, str(name), known)
