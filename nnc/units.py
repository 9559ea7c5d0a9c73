"""Amounts, as people read and write them."""

import re
from collections.abc import Sequence


def bytes_text(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB"))


def flops_text(count: float) -> str:
    return _scaled(count, 1000, ("FLOP", "kFLOP", "MFLOP", "GFLOP"))


def seconds_text(seconds: float) -> str:
    return _scaled(seconds * 1e9, 1000, ("ns", "us", "ms", "s"))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _scaled(amount: float, step: int, units: Sequence[str]) -> str:
    power = max(k for k in range(len(units)) if k == 0 or amount >= step**k)
    amount /= step**power
    return f"{amount:.{0 if power == 0 or amount >= 100 else 1 if amount >= 10 else 2}f} {units[power]}"


def parse_size(text: str) -> int | tuple[int, ...] | str:
    """A number, bounds with or without a step, or a sum of names."""
    if (text := text.strip()).isdecimal():
        return int(text)
    for form in r"(\d+) *\.\. *(\d+)(?: *: *(\d+))?", r"[\[(]? *(\d+) *, *(\d+) *(?:, *(\d+) *)?[\])]?":
        if match := re.fullmatch(form, text):
            return tuple(int(number) for number in match.groups() if number)
    if not re.search(r"[^\W\d]", text) or re.search(r"\.\.|^[\[{]|^(true|false)$", text):
        raise ValueError(f"{text!r} is not a size")
    return text
