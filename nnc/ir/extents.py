"""Counting in whole blocks."""

# Of the arena, the weights, and everything placed in either: a cache line, and the widest vector.
ALIGNMENT = 64


def divide_up(count: int, block: int) -> int:
    return -(-count // block)


def round_up(count: int, block: int) -> int:
    return divide_up(count, block) * block


def aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)
