"""Comparing generated code with the interpreter, on many small graphs at the price of one compile."""

import numpy as np

import nnc
from nnc.ir import Graph, format_graph
from tests.support.graphs import random_inputs


def merged(graphs):
    """One graph with the inputs and the outputs of them all, in order."""
    inputs = [value for graph in graphs for value in graph.inputs]
    results = [value for graph in graphs for _, value in graph.results]
    state = [variable for graph in graphs for variable in graph.state]
    counts = {size: number for graph in graphs for size, number in graph.counts.items()}
    whole = Graph(inputs, {f"y{number}": value for number, value in enumerate(results)}, None, state, counts)
    for number, value in enumerate(whole.inputs):
        value.name = f"x{number}"
    return whole


def assert_compiled_matches(graphs, folder, tolerance=2e-5, **options):
    """Each output is within `tolerance` of its largest value, and is the same bits at any thread count."""
    whole = merged(graphs)
    arrays = random_inputs(whole)
    untouched = [array.copy() for array in arrays]
    artifact = nnc.compile(whole, folder, **options)
    with artifact.session() as alone, artifact.session(threads=3) as shared:
        results = zip(nnc.Interpreter(whole).run(arrays), alone.run(arrays), shared.run(arrays), strict=True)
    for graph in graphs:
        for _, (expected, actual, threaded) in zip(graph.outputs, results, strict=False):
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=1) if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                actual, expected, 0, tolerance * largest, err_msg=format_graph(graph), strict=True
            )
            np.testing.assert_array_equal(threaded, actual, err_msg=format_graph(graph))
    for array, before in zip(arrays, untouched, strict=True):
        np.testing.assert_array_equal(array, before)
