"""Telling a rounding that fell the other way from a fault.

At a jump, such as a quantization, a threshold or an argmax, a float's last bit decides a whole step, and all that
follows differs. So the code is built again to show the operands of its jumps. Those must be right like any float, and
the interpreter goes on from what they round to.
"""

from collections.abc import Callable
from dataclasses import replace

from nnc.errors import Error
from nnc.ir import Array, Graph, Node, Sizes, Value, at_sizes, constant, sizes_in
from nnc.sensitivity import Runs, cut, gaps, hides_jumps, jumps
from nnc.verification.report import Comparison
from nnc.verification.trial import Trial, closest_to_failing, first_failure

Engine = Callable[[Graph], Runs]


def allow_for_flips(
    end_to_end: Comparison,
    graph: Graph,
    trial: Trial,
    got: list[Array],
    engine: Engine,
    reference: Callable[[Graph], Graph] = lambda graph: graph,
) -> Comparison:
    """`end_to_end`, unless flips explain its failure. `engine` gave `got`; the interpreter runs `reference(graph)`."""
    nodes = jumps(graph)
    hidden = [value for node in graph.nodes if hides_jumps(node) for value in node.outputs]
    if end_to_end.passed or trial.is_exact or not (nodes or hidden):
        return end_to_end

    operands = {value: node for node in nodes for value in node.inputs if value.data is None}
    shown, count = [*graph.outputs, *operands, *hidden], len(graph.outputs)
    sizes = sizes_in([node.op for node in nodes])  # Such as the k of a TopK. The code shows their values last.
    probed = engine(cut(graph, [], [*shown, *(constant(size.extent) for size in sizes)]))
    numbers = [dict(zip(sizes, map(int, run[len(shown) :]), strict=True)) for run in probed]
    fed = [
        _results(nodes, hidden, dict(zip(shown, run, strict=False)), at)
        for run, at in zip(probed, numbers, strict=True)
    ]
    following = replace(trial, runs=[[*inputs, *run.values()] for inputs, run in zip(trial.runs, fed, strict=True)])
    part = cut(graph, list(fed[-1]), [*graph.outputs, *operands], hidden)
    try:
        expected = following.interpreted(reference(part))[-1]
    except Error:  # The code's indices are out of range.
        return end_to_end
    unfed = _results(nodes, hidden, dict(zip(shown, expected, strict=True)), numbers[-1])
    if not any(gaps(array, unfed[value]).any() for value, array in fed[-1].items()) and len(trial.runs) == 1:
        return end_to_end

    reach, found = following.reach(part), []
    for k, value in enumerate(shown):
        measure = following.measure_loosely if k >= len(shown) - len(hidden) else following.measure
        found.append(measure(_named(value, operands), probed[-1][k], expected[k], reach, k))
    outputs = following.compare(graph, got, expected[:count], reach)
    if first_failure(outputs) and not first_failure(found):
        # Showing the operands has changed the kernels, and with them the roundings.
        reach = trial.reach(graph, may_jump=True)
        rows = enumerate(zip(graph.outputs, got, trial.interpreted(reference(graph))[-1], strict=True))
        outputs = tuple(trial.measure_loosely(*row, reach, position) for position, row in rows)
        return Comparison(end_to_end.reference, outputs, "any roundings")
    outputs += tuple(closest_to_failing(found[count:]))
    return Comparison(end_to_end.reference, outputs, "same roundings", end_to_end.errors)


def _results(nodes: list[Node], hidden: list[Value], known: dict[Value, Array], sizes: Sizes) -> dict[Value, Array]:
    """What the jumps give on the `known` operands. Those that are hidden are taken as they came."""
    results = {value: known[value] for value in hidden}
    for node in nodes:
        arrays = at_sizes(node.op, sizes).run([known[x] if x.data is None else x.data for x in node.inputs])
        results.update(zip(node.outputs, arrays, strict=True))
    return results


def _named(value: Value, readers: dict[Value, Node]) -> Value:
    layer = value.producer or readers.get(value)
    return replace(value, name=value.name or f"inside {layer and layer.name}")
