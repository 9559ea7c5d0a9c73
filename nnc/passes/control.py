"""Branches and loops: take work out of them, and run the other passes inside them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nnc import ops
from nnc.ir import INT32, INT64, Array, Extent, Graph, Nested, Node, Value, most
from nnc.ops import bodies
from nnc.ops.batching import is_product, stack_all
from nnc.ops.bodies import Carried
from nnc.ops.control import If, Loop, PutRow
from nnc.passes.rewrite import replace_node

_LARGEST_TABULATED_ROW = 16
_INDEX_CASTS = (ops.Cast(INT32), ops.Cast(INT64))


def inside_bodies(graph: Graph, run: Callable[[Graph], Graph]) -> Graph:
    """`graph` with `run` applied to the bodies of its own nodes."""
    if not _has_bodies(graph):
        return graph
    graph = graph.copy()
    for node in graph.nodes:
        if isinstance(node.op, Nested):
            op = replace(node.op, bodies=tuple(map(run, node.op.bodies)))
            replace_node(graph, node, op.apply(*node.inputs, name=node.name))
    return graph


def simplify_control(graph: Graph) -> Graph:
    """Users first, so that a result that only a dead one needed dies too."""
    if not _has_bodies(graph):
        return graph
    graph = graph.copy()
    for node in reversed(graph.nodes):
        if node in graph and isinstance(node.op, If | Loop):
            found = _pruned_branch(node, node.op) if isinstance(node.op, If) else _OpenLoop(node, node.op).simplified()
            replace_node(graph, node, [found[old] if old.users else old for old in node.outputs])
    return graph


def _has_bodies(graph: Graph) -> bool:
    return any(isinstance(node.op, Nested) for node in graph.nodes)


def _counts_up_to(table: Value, extent: Extent) -> bool:
    """Whether it is 0 to extent - 1, for an extent that depends on the sizes."""
    while (node := table.producer) and (isinstance(node.op, ops.Reshape) or node.op in _INDEX_CASTS):
        (table,) = node.inputs
    return node is not None and node.op in (ops.Iota(extent, INT32), ops.Iota(extent, INT64))


def _pruned_branch(node: Node, op: If) -> dict[Value, Value]:
    inner = [bodies.stand_in(value) if value.data is None else value for value in node.inputs[1:]]
    operands = {each: value for each, value in zip(inner, node.inputs[1:], strict=True) if each is not value}
    used = [k for k, value in enumerate(node.outputs) if value.users]
    first, second = ([side[k] for k in used] for side in (bodies.inline(body, inner) for body in op.bodies))
    return dict(
        zip((node.outputs[k] for k in used), bodies.branch(node.inputs[0], operands, first, second), strict=True)
    )


class _OpenLoop:
    """A loop's body as loose values. Carried values and rows go by the loop's result that they belong to."""

    def __init__(self, node: Node, op: Loop) -> None:
        self._steps, self._operands = op.steps, node.inputs
        own = [bodies.stand_in(value) for value in op.body.inputs[: op.rows.stop]]
        results = bodies.inline(op.body, [*own, *node.inputs[op.rows.stop :]])
        self._carried = {node.outputs[k]: Carried(node.inputs[k], own[k], results[k]) for k in range(op.carried)}
        self._scanned = {own[k]: node.inputs[k] for k in op.rows}
        self._rows = {old: row for old, row in zip(node.outputs, results, strict=True) if old not in self._carried}

    def simplified(self) -> dict[Value, Value]:
        self._drop_dead_results()
        orders = self._stack_collections()
        self._hoist_from_all_steps()
        carried, rows = list(self._carried.values()), list(self._rows.values())
        built = bodies.loop(self._steps, carried, self._scanned, rows, self._operands)
        found = dict(zip([*self._carried, *self._rows], built, strict=True))
        for old, (initial, order) in orders.items():
            stack = found[old]
            found[old] = ops.Gather(0)(
                stack if order.max() < stack.shape[0] else ops.concat([stack, initial], 0), order
            )
        return found

    @property
    def _results(self) -> list[Value]:
        return [*(each.next for each in self._carried.values()), *self._rows.values()]

    def _drop_dead_results(self) -> None:
        everything, self._rows = self._carried, {old: row for old, row in self._rows.items() if old.users}
        currents = {each.current for each in everything.values()}
        condition = next(iter(everything)) if self._steps is None else None
        read: set[Value] = set()
        while True:
            self._carried = {
                old: each for old, each in everything.items() if old.users or old is condition or each.current in read
            }
            before, read = read, bodies.depends_on(self._results, currents)
            if read == before:
                return

    def _stacks(self) -> tuple[Sequence[Node], dict[Value, Value]]:
        own = {*self._scanned, *(each.current for each in self._carried.values())}
        nodes = bodies.nodes_inside(self._results, own)
        return nodes, stack_all(nodes, self._scanned, own)

    def _stack_collections(self) -> dict[Value, tuple[Value, Array]]:
        """A tensor that is carried only to get one row a step, at known places, is a reordered stack of those rows.

        Returns each one's initial value, and where its rows are in the stack followed by that value.
        """
        nodes, stacks = self._stacks()
        reads = Counter([*self._results, *(value for node in nodes for value in node.inputs)])
        orders = {}
        for old, (initial, current, result) in list(self._carried.items()):
            if result.producer and isinstance(result.producer.op, PutRow) and reads[current] == reads[result] == 1:
                collection, index, row = result.producer.inputs
                places, extent = stacks[index].data if index in stacks else None, current.shape[0]
                if collection is not current or index not in stacks:
                    continue
                if isinstance(extent, int) and places is not None and 0 <= places.min() <= places.max() < extent:
                    last = np.full(extent, -1)
                    np.maximum.at(last, places, np.arange(len(places)))
                    orders[old] = initial, np.where(last < 0, len(places) + np.arange(extent), last).astype(np.int32)
                elif not _counts_up_to(stacks[index], extent):
                    continue
                self._rows[old] = row
                del self._carried[old]
        return orders

    def _hoist_from_all_steps(self) -> None:
        """Rows are picked, and multiplied by weights, for all steps at once; what follows from counters is a table."""
        nodes, stacks = self._stacks()
        rows: dict[Value, Value] = {}
        for node in (node for node in nodes if node.outputs[0] in stacks):
            value, stack = node.output, stacks[node.output]
            is_table = stack.data is not None and most(value.size) <= _LARGEST_TABULATED_ROW
            is_free = isinstance(node.op, ops.Reshape) and (node.inputs[0] in rows or node.inputs[0] in self._scanned)
            if is_table or is_free or isinstance(node.op, ops.Gather) or is_product(node):
                rows[value] = bodies.stand_in(value)
        self._scanned |= {row: stacks[value] for value, row in rows.items()}
        results = iter(bodies.substitute(self._results, rows))
        self._carried = {old: each._replace(next=next(results)) for old, each in self._carried.items()}
        self._rows = dict(zip(self._rows, results, strict=True))
