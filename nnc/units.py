"""Amounts, as people read them."""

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
