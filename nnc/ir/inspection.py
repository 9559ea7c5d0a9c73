"""A graph as text, one node to a line, and its invariants. A violation is a fault in nnc, never in the model."""

from collections import Counter
from textwrap import indent

from nnc.ir.builder import Count, Output
from nnc.ir.dims import least
from nnc.ir.graph import Graph, bodies_of
from nnc.ir.node import Node, Value

_LARGEST_SHOWN_CONSTANT = 4


def format_graph(graph: Graph) -> str:
    numbers: dict[Value, int] = {}

    def define(value: Value) -> str:
        numbers[value] = len(numbers)
        return f"%{numbers[value]}: {value.type}"

    def use(value: Value) -> str:
        if value.data is None:
            return f"%{numbers[value]}"
        return str(value.data if value.data.size <= _LARGEST_SHOWN_CONSTANT else value.type).replace("\n", "")

    lines = [
        f"{define(value)} = {'input' if value in graph.inputs else 'state'} {value.name!r}" for value in graph.arguments
    ]
    lines[:0] = (f"size {size.name!r} = {size.bounds_text}" for size in graph.sizes)
    for node in graph.nodes:
        operands = ", ".join(map(use, node.inputs))
        if isinstance(node.op, Output):
            role = "output" if node.output in graph.outputs else "next state"
            lines.append(f"{role} {node.output.name!r} = {operands}")
        elif isinstance(node.op, Count):
            lines.append(f"size {node.op.size.name!r} = {operands}, in {node.op.size.bounds_text}")
        else:
            line = f"{', '.join(map(define, node.outputs))} = {node.op}({operands})"
            lines.append(f"{line}  # {node.name!r}" if node.name else line)
            for number, body in enumerate(bodies_of(node)):
                lines += [f"  body {number}:", indent(format_graph(body), "    ")]
    return "\n".join(lines)


class BrokenGraph(AssertionError):
    pass


def verify_graph(graph: Graph) -> None:
    defined = set(graph.arguments)
    uses: Counter[tuple[Value, Node]] = Counter()
    for node in graph.nodes:
        for value in node.inputs:
            if value.data is not None:
                _check(
                    (value.data.shape, value.data.dtype) == (value.shape, value.dtype), node, "a constant is mistyped"
                )
                defined.add(value)
            if value not in defined:
                raise BrokenGraph(f"{node}: it reads {value}, which is not defined before it")
            uses[value, node] += 1
        inferred = node.op.result_types([value.type for value in node.inputs])
        if inferred != tuple(value.type for value in node.outputs):
            raise BrokenGraph(f"{node}: its results should be {inferred}")
        _check(all(value.producer is node for value in node.outputs), node, "a result names another producer")
        _check(not isinstance(node.op, Output) or not node.output.users, node, "a graph output is read again")
        defined.update(node.outputs)
        for body in bodies_of(node):
            _check(not body.state and not body.counts, node, "its body keeps state or has counts")
            verify_graph(body)

    for variable in graph.state:
        start, end, initial = variable
        extents = zip(start.shape, end.shape, initial.shape, strict=True)
        if len({x.dtype for x in variable}) > 1 or any(least(a) != c or (a != b and a == c) for a, b, c in extents):
            raise BrokenGraph(f"the variable {variable.start} changes its type")

    recorded = Counter((value, user) for value in defined for user in value.users)
    for value, node in (recorded - uses) + (uses - recorded):
        raise BrokenGraph(f"{node}: the list of users of {value} is out of date")


def _check(holds: bool, node: Node, problem: str) -> None:
    if not holds:
        raise BrokenGraph(f"{node}: {problem}")
