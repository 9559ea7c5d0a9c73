"""Counting in whole blocks."""


def divide_up(count: int, block: int) -> int:
    return -(-count // block)


def round_up(count: int, block: int) -> int:
    return divide_up(count, block) * block
