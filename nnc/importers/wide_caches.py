"""Caches of float16 models are kept in float32. Otherwise each run would convert all that they hold, twice."""

from dataclasses import replace

from nnc.ir import FLOAT16, FLOAT32, Graph, Value, Variable, is_sized, placeholder
from nnc.ops import Append, Cast, Concat


def with_wide_caches(graph: Graph) -> Graph:
    """Takes over a graph that was just translated, in which float16 exists only at the edge."""
    for variable in graph.state:
        _skip_rounding(graph, variable)
    wide: dict[Value, Value] = {}
    for start, end, _ in graph.state:
        is_only_converted = end.producer and end.producer.op == Cast(FLOAT16) and start.dtype == FLOAT16
        if is_only_converted and is_sized(start.type) and all(user.op == Cast(FLOAT32) for user in start.users):
            wide[start] = placeholder(start.name, start.shape, FLOAT32)
            for user in list(start.users):
                graph.replace(user.output, wide[start])
    if not wide:
        return graph
    state = [
        Variable(wide[start], end.producer.inputs[0], initial.astype(FLOAT32))
        if start in wide and end.producer
        else Variable(start, end, initial)
        for start, end, initial in graph.state
    ]
    source = graph.source and replace(graph.source, widened=tuple(start.name for start in wide))
    return Graph(graph.inputs, graph.results, source, state, graph.counts)


def _skip_rounding(graph: Graph, variable: Variable) -> None:
    """A model with float32 at its edge casts the past to float16, which in the file it was already."""
    join = variable.end.producer
    while join and join.op == Cast(FLOAT32):
        join = join.inputs[0].producer
    if join and isinstance(join.op, Append | Concat) and is_sized(variable.start.type):
        past = source = join.inputs[0]
        while source.producer and source.producer.op in (Cast(FLOAT16), Cast(FLOAT32)):
            source = source.producer.inputs[0]
        if source is variable.start and source is not past and source.dtype == past.dtype:
            graph.replace(past, source)
