"""What a model takes for granted of its sizes, which each run must then check.

A model may take the best of what a mask kept, or add two inputs whose lengths have different names. Its shape rules
hold only if the mask keeps something, or if the lengths are equal. When one fails, import narrows a size so that it
holds, and starts again.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from nnc.importers.counts import Assumption, Counts
from nnc.ir import Dim, Extent, Shape, Size, at_sizes, minimum, sizes_in
from nnc.ir.dims import Call
from nnc.ops import UnmetRule

_log = logging.getLogger(__name__)

_MOST_TRIED = 2**24  # Values of one count.


def narrowed_count(rule: UnmetRule, counts: Counts) -> Assumption | None:
    """Of the last count in the rule: that it has narrower bounds, is at most some extent, or equals one."""
    size = next((size for size in reversed(counts.found) if size in rule.difference.sizes), None)
    if size is None:
        return None
    if (narrower := _narrower(size, rule)) and rule.holds_with({size: narrower.extent}):
        return Assumption(size.name, narrower)
    solutions = [extent for extent in _solutions(counts.extents[size], rule) if size not in sizes_in(extent)]
    if solutions and rule.is_equality:
        return Assumption(size.name, solutions[0])
    limits = (extent for extent in (*solutions, *_operands(rule.difference)) if size not in sizes_in(extent))
    clamped = (minimum(size.extent, limit) for limit in limits if isinstance(limit, Dim))
    return next((Assumption(size.name, extent) for extent in clamped if rule.holds_with({size: extent})), None)


def _narrower(size: Size, rule: UnmetRule) -> Size | None:
    """The values at which the rule holds, if they are evenly spaced and start alike whatever the other sizes are."""
    if len(size.values) > _MOST_TRIED:
        return None
    values = np.arange(size.least, size.most + 1, size.step)
    ends = ({each: each.values[end] for each in rule.difference.sizes} | {size: values} for end in (0, -1))
    at_least, good = (values[rule.holds(rule.difference.evaluate(sizes))].tolist() for sizes in ends)
    step = good[1] - good[0] if len(good) > 1 else 1
    is_even = good and good[:1] == at_least[:1] and good == list(range(good[0], good[-1] + 1, step))
    return replace(size, least=good[0], most=good[-1], step=step) if is_even else None


def _solutions(extent: Extent, rule: UnmetRule) -> Iterator[Extent]:
    """Solves factor * extent + rest == 0 for each factor in the rule. A wrong factor leaves the extent in the rest."""
    for factor in {c for _, c in rule.difference.terms}:
        yield (factor * extent - rule.difference) // factor


def _operands(extent: Dim) -> list[Extent]:
    """Of its minima, maxima and quotients."""
    return [x for monomial, _ in extent.terms for call in monomial if isinstance(call, Call) for x in (call.a, call.b)]


def with_equal_sizes(rule: UnmetRule, shapes: Mapping[str, Shape], named: Collection[str]) -> dict[str, Shape]:
    """The inputs' shapes with one size in place of two that the rule needs to be equal. Empty if there are none.

    They must have the same bounds and lie in different inputs: a height and a width are not meant to be one. They must
    also be `named` by the user, because a package's proof brings sizes of its own, to learn whether they are free.
    """
    sizes = [size for size in sizes_in(*shapes.values()) if size in rule.difference.sizes and size.name in named]
    for kept, other in combinations(sizes, 2):
        are_apart = not any({kept, other} <= set(sizes_in(shape)) for shape in shapes.values())
        if are_apart and kept.values == other.values and rule.holds_with({other: kept.extent}):
            _log.warning(
                "the model needs the sizes %r and %r to be equal, so each run checks that", kept.name, other.name
            )
            return {name: at_sizes(shape, {other: kept.extent}) for name, shape in shapes.items()}
    return {}
