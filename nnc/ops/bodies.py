"""Building branches and loops from values that were computed on placeholders.

Whatever does not depend on those placeholders stays outside, and is passed in; constants stay constants inside.
What may fail stays inside a loop that may take no step.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nnc.ir import Extent, Graph, Node, Value, empty, least, topological_order
from nnc.ops.control import If, Loop


class Carried(NamedTuple):
    """A step reads the placeholder `current`, and gives `next`."""

    initial: Value
    current: Value
    next: Value


def stand_in(value: Value) -> Value:
    return Value(value.type, value.name)


def branch(
    condition: Value, operands: Mapping[Value, Value], first: Sequence[Value], second: Sequence[Value]
) -> list[Value]:
    """`first` if the condition holds, and else `second`. `operands` says what each placeholder stands for."""
    results = [operands.get(a, a) if is_same(a, b) else None for a, b in zip(first, second, strict=True)]
    differing = [k for k, value in enumerate(results) if value is None or depends_on([value], operands)]
    sides = [[side[k] for k in differing] for side in (first, second)]
    read = _reads([*sides[0], *sides[1]], operands)
    if differing:
        op = If(tuple(_body(read, side) for side in sides))
        for k, value in zip(differing, op.apply(condition, *(operands.get(x, x) for x in read)), strict=True):
            results[k] = value
    return [value for value in results if value]


def loop(
    steps: Extent | None,
    carried: Sequence[Carried],
    scanned: Mapping[Value, Value],
    rows: Sequence[Value],
    before: Sequence[Value] | None = None,
) -> list[Value]:
    """The last carried values, and then the stacks of `rows`. `scanned` gives the whole behind each placeholder.

    If it may take no step, `before` must lead to all that the body reads and that is computed ahead of the loop.
    """
    currents, results = [each.current for each in carried], [*(each.next for each in carried), *rows]
    if not results:
        return []
    risky: set[Node] = set()
    if before is not None and not (carried[0].initial.data if steps is None else least(steps)):
        risky = {node for node in topological_order(results) if node.op.may_fail(node.inputs)}
        risky -= set(topological_order(before))
    read = _reads(results, {*currents, *scanned}, risky)
    own_rows = [x for x in read if x in scanned]
    fixed = [x for x in read if x not in scanned and x not in currents]
    op = Loop((_body([*currents, *own_rows, *fixed], results),), steps, len(carried), len(own_rows))
    return list(op.apply(*(each.initial for each in carried), *(scanned[x] for x in own_rows), *fixed))


def inline(body: Graph, operands: Sequence[Value]) -> list[Value]:
    """The body's results, computed afresh on `operands`."""
    return substitute([value for _, value in body.results], dict(zip(body.inputs, operands, strict=True)))


def substitute(results: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    """`results` as they would be if each key of `replacements` were its value."""
    copies = dict(replacements)

    def copy_of(value: Value) -> Value:
        # A constant gets a value of its own, because values know their users.
        if value.data is not None and value not in copies:
            copies[value] = Value(value.type, value.name, value.data)
        return copies.get(value, value)

    def is_cut(node: Node) -> bool:
        return all(value in replacements for value in node.outputs)

    unfolded = _unfolded(results)
    for node in topological_order(results, known=is_cut):
        if node in unfolded or any(value in copies and value.data is None for value in node.inputs):
            for old, new in zip(node.outputs, node.op.apply(*map(copy_of, node.inputs), name=node.name), strict=True):
                new.name = old.name
                copies.setdefault(old, new)
    return list(map(copy_of, results))


def is_same(a: Value, b: Value) -> bool:
    if a.data is None or b.data is None:
        return a is b
    return a.type == b.type and (a.data is b.data or a.data.tobytes() == b.data.tobytes())


def depends_on(results: Sequence[Value], placeholders: Collection[Value]) -> set[Value]:
    """The placeholders that the results are computed from."""
    read = [*results, *(value for node in topological_order(results) for value in node.inputs)]
    return {value for value in read if value in placeholders}


def nodes_inside(results: Iterable[Value], placeholders: Collection[Value], held: Collection[Node] = ()) -> list[Node]:
    """The nodes behind `results` that are `held`, or depend on those or on the placeholders; producers first."""
    inside: dict[Node | None, None] = {}
    for node in topological_order(results):
        if node in held or any(value in placeholders or value.producer in inside for value in node.inputs):
            inside[node] = None
    return [node for node in inside if node]


def _unfolded(results: Iterable[Value]) -> set[Node | None]:
    """The nodes that compute on constants alone, such as quantized weights. They go wherever their users go."""
    found: set[Node | None] = set()
    for node in topological_order(results):
        if all(value.data is not None or value.producer in found for value in node.inputs):
            found.add(node)
    return found


def _reads(results: Sequence[Value], placeholders: Collection[Value], held: Collection[Node] = ()) -> list[Value]:
    """What a body with these results must be given: placeholders, and values from outside."""
    nodes = nodes_inside(results, placeholders, held)
    inside = {*nodes, *_unfolded(results)}
    read = dict.fromkeys([*(value for node in nodes for value in node.inputs), *results])
    return [value for value in read if value.data is None and value.producer not in inside and value.size != 0]


def _body(inputs: Sequence[Value], results: Sequence[Value]) -> Graph:
    replacements = {value: stand_in(value) for value in inputs}
    read = [*results, *(value for node in topological_order(results) for value in node.inputs)]
    empties = {value: empty(value.type) for value in read if value.size == 0}
    copies = substitute(results, empties | replacements)
    return Graph(list(replacements.values()), [(value.name, value) for value in copies])
