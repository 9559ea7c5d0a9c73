"""The invariants of a graph. A violation is a fault in nnc, never in the model."""

from collections import Counter

from nnc.ir.builder import Output
from nnc.ir.graph import Graph
from nnc.ir.nested import bodies_of
from nnc.ir.node import Node, Value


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
            _check(not body.state, node, "its body keeps state")
            verify_graph(body)

    for variable in graph.state:
        if len({(each.shape, each.dtype) for each in variable}) > 1:
            raise BrokenGraph(f"the variable {variable.start} changes its type")

    recorded = Counter((value, user) for value in defined for user in value.users)
    for value, node in (recorded - uses) + (uses - recorded):
        raise BrokenGraph(f"{node}: the list of users of {value} is out of date")


def _check(holds: bool, node: Node, problem: str) -> None:
    if not holds:
        raise BrokenGraph(f"{node}: {problem}")
