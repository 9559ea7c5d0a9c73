"""Values that need no data: constants, and the tables that a run computes from its sizes alone.

At fixed shapes those tables fold to constants. Treating the two alike gives a model the same layouts and fusions
whether its sizes are fixed or not.
"""

from collections.abc import Callable
from itertools import product
from math import prod
from weakref import WeakKeyDictionary

from nnc.errors import Error
from nnc.ir import Array, Extents, Nested, Node, Value, at_sizes, is_sized, limits, sizes_in, topological_order

_MOST_TRIED_SIZES = 4096
_MOST_TRIED_ELEMENTS = 2**25

# A rewrite only gives a node equal operands, so an answer stays true.
_answers: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()


def is_table(value: Value) -> bool:
    """Whether it is a constant, or follows from constants and the sizes."""
    if value.producer is None:
        return value.data is not None
    if value.producer not in _answers:
        for node in topological_order([value], known=_answers.__contains__):
            is_pure = isinstance(node.op, Extents) or (node.op.foldable and not isinstance(node.op, Nested))
            _answers[node] = is_pure and all(map(is_table, node.inputs))
    return _answers[value.producer]


def at_every_size(value: Value, holds: Callable[[Array], object]) -> list[Array] | None:
    """All that a table can be, if `holds` of each. Otherwise None, as for one that has too many sizes to try."""
    if value.data is not None:
        return [value.data] if holds(value.data) else None
    if not is_table(value):
        return None
    nodes = topological_order([value])
    sized = {node for node in nodes if is_sized(node.op)}
    sizes = sizes_in(*(node.op for node in nodes))
    count = prod(len(size.values) for size in sizes)
    if count > _MOST_TRIED_SIZES or count * prod(value.type.largest_shape) > _MOST_TRIED_ELEMENTS:
        return None
    found = []
    for numbers in product(*(size.values[::-1] for size in sizes)):
        chosen, arrays = dict(zip(sizes, numbers, strict=True)), dict[Value, Array]()
        for node in nodes:
            op = at_sizes(node.op, chosen) if node in sized else node.op
            try:
                with limits.bounded(0):  # Nothing is kept, so the trials do not add up to a model's bounds.
                    results = op.run([arrays[x] if x.data is None else x.data for x in node.inputs])
            except Error:
                return None
            arrays.update(zip(node.outputs, results, strict=True))
        if not holds(arrays[value]):
            return None
        found.append(arrays[value])
    return found
