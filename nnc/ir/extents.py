"""Counting in whole blocks."""

from typing import overload

from nnc.ir.dims import Extent

# Of the arena, the weights, and everything placed in either: a cache line, and the widest vector.
ALIGNMENT = 64


@overload
def divide_up(count: int, block: int) -> int: ...
@overload
def divide_up(count: Extent, block: Extent) -> Extent: ...
def divide_up(count: Extent, block: Extent) -> Extent:
    return -(-count // block)


@overload
def round_up(count: int, block: int) -> int: ...
@overload
def round_up(count: Extent, block: int) -> Extent: ...
def round_up(count: Extent, block: int) -> Extent:
    return divide_up(count, block) * block


def aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)
