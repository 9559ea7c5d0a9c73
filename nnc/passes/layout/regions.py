"""Cancel transposes by letting whole regions of the graph work in another order of axes.

A region is a connected set of nodes that accept any order. It changes order only if that lowers the cost of the
transposes around it, so the search ends, and transposes never multiply.
"""

from collections.abc import Callable, Iterable

from nnc.ir import Graph, Node, Value, topological_order
from nnc.ops import Transpose, reshape, transpose
from nnc.passes.layout.cost import FREE, Region, added_cost, untransposed
from nnc.passes.layout.reordering import (
    Permutation,
    Reordering,
    data_operands,
    inverse,
    moves_elements,
    reordered,
    reordering,
    then,
)
from nnc.passes.rewrite import replace_node
from nnc.passes.size_tables import is_table


def reorder_regions(graph: Graph) -> Graph:
    """`graph` must have no transpose of a transpose, and none twice; neither has the result."""
    graph = graph.copy()
    changed = True
    while changed:
        changed = False
        tried: set[tuple[Value, Permutation]] = set()
        for node in graph.nodes:
            if isinstance(node.op, Transpose) and not is_table(node.output):
                for seed in (node.output, inverse(node.op.permutation)), (node.inputs[0], node.op.permutation):
                    if node in graph and seed not in tried:
                        orders, region = _flood(*seed)
                        tried.update(orders.items())
                        changed |= _reorder_if_cheaper(graph, [region, _between_transposes(region)])
    return graph


def _flood(start: Value, permutation: Permutation) -> tuple[dict[Value, Permutation], Region]:
    """Everything that can follow, if `start` is transposed."""
    orders, pending = {start: permutation}, [start]
    region: dict[Node, Reordering] = {}
    while pending:
        value = pending.pop()
        for node in value.producer, *value.users:
            if node and node not in region and (order := reordering(node, value, orders[value])):
                region[node] = order
                for other, wanted in (node.output, order.result), *((x, order.operands) for x in data_operands(node)):
                    if other not in orders and not is_table(other) and other.rank == len(wanted):
                        orders[other] = wanted
                        pending.append(other)
    return orders, region


def _between_transposes(region: Region) -> Region:
    """The part that lies on paths from one transpose to another, for when the rest would need too many new ones."""

    def reached(behind: Callable[[Node], Iterable[Node | None]], nodes: Iterable[Node]) -> set[Node]:
        found: set[Node] = set()
        for node in nodes:
            if any(other and (other in found or isinstance(other.op, Transpose)) for other in behind(node)):
                found.add(node)
        return found

    nodes = _in_order(region)
    after = reached(lambda node: (value.producer for value in node.inputs), nodes)
    before = reached(lambda node: node.output.users, reversed(nodes))
    return {node: region[node] for node in nodes if node in after and node in before}


def _in_order(region: Region) -> list[Node]:
    return topological_order((node.output for node in region), known=lambda node: node not in region)


def _reorder_if_cheaper(graph: Graph, candidates: list[Region]) -> bool:
    cost, region = min(((added_cost(region), region) for region in candidates), key=lambda pair: pair[0])
    if cost >= FREE:
        return False
    for node in _in_order(region):
        result = reordered(node, region[node], _transposed)
        for user in list(node.output.users):
            if isinstance(user.op, Transpose):
                replace_node(graph, user, transpose(result, then(inverse(region[node].result), user.op.permutation)))
        replace_node(graph, node, transpose(result, inverse(region[node].result)))
    return True


def _transposed(value: Value, permutation: Permutation) -> Value:
    """Merges with the transpose that computes `value`, and reuses one that exists."""
    if value.rank < len(permutation):
        if value.size == 1:
            return value
        shape = (1,) * (len(permutation) - value.rank) + value.shape
        if moves_elements(permutation, shape):
            return transpose(reshape(value, shape), permutation)
        return reshape(value, then(shape, permutation))
    source, applied = untransposed(value)
    wanted = Transpose(then(applied, permutation))
    return next((user.output for user in source.users if user.op == wanted), None) or transpose(
        source, wanted.permutation
    )
