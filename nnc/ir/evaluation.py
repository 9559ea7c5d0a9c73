"""A graph's meaning, on numpy arrays."""

from collections.abc import Iterator, Sequence

from nnc.errors import Error
from nnc.ir.builder import DivisionByZero
from nnc.ir.graph import Graph
from nnc.ir.node import Value
from nnc.ir.types import Array


def trace_graph(graph: Graph, arguments: Sequence[Array]) -> Iterator[tuple[Value, Array]]:
    """Every computed tensor, in execution order. Only those that are still needed are kept in memory."""
    live = dict(zip(graph.arguments, arguments, strict=True))
    last_user = {value: node for node in graph.nodes for value in node.inputs}
    for node in graph.nodes:
        try:
            results = node.op.run([live[value] if value.data is None else value.data for value in node.inputs])
        except Error as error:
            kind = DivisionByZero if isinstance(error, DivisionByZero) else Error
            raise kind(f"layer {node.name!r}: {error.message}", error.hint) from None
        except MemoryError:
            hint = "use smaller inputs, or a machine with more memory"
            raise Error(f"layer {node.name!r}: the interpreter ran out of memory", hint) from None
        for value, array in zip(node.outputs, results, strict=True):
            assert (array.shape, array.dtype) == (value.shape, value.dtype), f"{node} broke its own shape rule"
            live[value] = array
            yield value, array
        for value in node.inputs:
            if last_user[value] is node:
                live.pop(value, None)


def evaluate_graph(graph: Graph, arguments: Sequence[Array]) -> list[Array]:
    """The values of the graph's roots."""
    roots = set(graph.roots)
    found = {value: array for value, array in trace_graph(graph, arguments) if value in roots}
    return [found[value] for value in graph.roots]
