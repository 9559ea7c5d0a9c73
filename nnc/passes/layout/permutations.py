"""Permutations of axes, and what becomes of them across a reshape."""

from itertools import accumulate, pairwise
from operator import mul

from nnc.ir import Shape

# As in Transpose: axis k of the result is axis `permutation[k]` of the source.
Permutation = tuple[int, ...]


def identity(rank: int) -> Permutation:
    return tuple(range(rank))


def inverse(permutation: Permutation) -> Permutation:
    return tuple(map(permutation.index, range(len(permutation))))


def then(first: Permutation, second: Permutation) -> Permutation:
    return tuple(first[axis] for axis in second)


def moves_elements(permutation: Permutation, shape: Shape) -> bool:
    """False if only axes of extent 1 change places, which leaves memory as it is."""
    long_axes = [axis for axis in permutation if shape[axis] != 1]
    return long_axes != sorted(long_axes)


def across_reshape(permutation: Permutation, source: Shape, target: Shape) -> Permutation | None:
    """The permutation of `target` that orders the elements as `permutation` orders those of `source`, if any does."""
    cuts = _cuts(source) & _cuts(target)
    source_blocks, target_blocks = _blocks(source, cuts), _blocks(target, cuts)
    long_axes = [axis for axis in permutation if source[axis] != 1]
    order = list(dict.fromkeys(source_blocks[axis] for axis in long_axes))
    if long_axes != sorted(long_axes, key=lambda axis: (order.index(source_blocks[axis]), axis)):
        return None
    # An axis of extent 1 follows the axis before it, and so leading ones stay in front.
    return tuple(sorted(range(len(target)), key=lambda axis: [1, *order].index(target_blocks[axis])))


def common_refinement(first: Shape, second: Shape) -> Shape | None:
    """The shape that becomes either of these by merging axes, if there is one. It has no axes of extent 1."""
    cuts = sorted(_cuts(first) | _cuts(second))
    steps = [divmod(after, before) for before, after in pairwise(cuts)]
    return None if any(remainder for _, remainder in steps) else tuple(extent for extent, _ in steps)


def _cuts(shape: Shape) -> set[int]:
    """Each border between axes, as the product of the extents before it."""
    return {1, *accumulate(shape, mul)}


def _blocks(shape: Shape, cuts: set[int]) -> list[int]:
    """For each axis, the cut that ends its block."""
    return [min(cut for cut in cuts if cut >= product) for product in accumulate(shape, mul)]
