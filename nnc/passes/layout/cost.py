"""What the transposes around a region would cost, were its nodes to work in other orders of axes."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from math import prod
from operator import mul

from nnc.ir import Node, Output, Shape, Value, as_extent, most
from nnc.ops import Filter, Pool, Reshape, Transpose
from nnc.passes.layout.reordering import Permutation, Reordering, data_operands, identity, inverse, moves_elements, then
from nnc.passes.matching import is_dense
from nnc.passes.size_tables import is_table

Region = Mapping[Node, Reordering]

# Compared in order. Of the transposes that move elements: how many there are, how many touch a window (and so stand
# in the way of folding), how many are not at the graph's edge, and their largest size. Then the first three for
# all of them.
Cost = tuple[int, ...]
FREE: Cost = (0,) * 7

_WINDOWS = (Filter, Pool)


def untransposed(value: Value) -> tuple[Value, Permutation]:
    """x and p such that value == transpose(x, p), for an x that no transpose computes."""
    permutation = identity(value.rank)
    while value.producer and isinstance(op := value.producer.op, Transpose):
        value, permutation = value.producer.inputs[0], then(op.permutation, permutation)
    return value, permutation


def added_cost(region: Region) -> Cost:
    touched = {untransposed(value)[0] for node in region for value in (*data_operands(node), node.output)}
    terms = [FREE]
    for value in touched:
        if not is_table(value):
            terms += _costs(value, region)
            terms += (tuple(-n for n in cost) for cost in _costs(value, {}))
    return tuple(map(sum, zip(*terms, strict=True)))


def _costs(value: Value, region: Region) -> Iterator[Cost]:
    """One cost for each order, other than the stored one, in which something reads `value`."""
    stored = region[value.producer].result if value.producer and value.producer in region else identity(value.rank)
    shape = then(value.shape, stored)
    readers: dict[Permutation, list[Node]] = {}
    for user, view, order in _reads(value):
        wanted = then(inverse(stored), order)
        if user in region and view in data_operands(user):
            if view.rank == len(region[user].operands):
                wanted = then(wanted, region[user].operands)
            elif moves_elements(region[user].operands, (1,) * (user.output.rank - view.rank) + view.shape):
                # It is broadcast from a lower rank, and needs a copy of its own.
                yield 1, 1, 1, most(view.size), 1, 1, 1
        if user in region or not absorbs_transpose(user, shape, wanted):
            readers.setdefault(wanted, []).append(user)
    readers.pop(identity(value.rank), None)
    for wanted, users in readers.items():
        touches_window = any(node and isinstance(node.op, _WINDOWS) for node in (value.producer, *users))
        is_inside = value.producer is not None and not all(isinstance(user.op, Output) for user in users)
        counts = (1, int(touches_window), int(is_inside))
        yield (*counts, most(value.size), *counts) if moves_elements(wanted, shape) else (0, 0, 0, 0, *counts)


def _reads(value: Value) -> Iterator[tuple[Node, Value, Permutation]]:
    """Each node that reads `value` or a transpose of it, with what it reads and in which order."""
    for user in value.users:
        if isinstance(user.op, Transpose):
            yield from ((reader, user.output, user.op.permutation) for reader in user.output.users)
        else:
            yield user, value, identity(value.rank)


def absorbs_transpose(flatten: Node, shape: Shape, permutation: Permutation) -> bool:
    """Whether `flatten` only feeds dense layers, and transposing a tensor of `shape` only shuffles their features."""
    if not isinstance(flatten.op, Reshape) or not all(map(is_dense, flatten.output.users)):
        return False
    rows = prod(flatten.output.shape[:-1])
    ends = list(accumulate(then(shape, permutation), mul, initial=as_extent(1)))
    return rows in ends and permutation[: ends.index(rows)] == identity(ends.index(rows))
