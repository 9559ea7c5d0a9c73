import logging

import numpy as np
import pytest

from nnc import ops
from nnc.ir import format_graph
from nnc.passes import OPTIMISATIONS, run_passes
from tests.support.graphs import assert_equivalent, assert_legal, conv, graph_of, kinds, random_graph, tensor


@pytest.mark.parametrize("seed", [*range(60), *(pytest.param(n, marks=pytest.mark.slow) for n in range(60, 600))])
def test_random_graph(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    text = format_graph(graph)
    for disabled in (), [name for name in OPTIMISATIONS if rng.random() < 0.4], OPTIMISATIONS:
        result = run_passes(graph, disabled)
        assert_legal(result)
        assert_equivalent(graph, result)
    assert format_graph(graph) == text


def test_every_optimisation_can_be_disabled_by_name(caplog):
    def passes_run(disabled):
        caplog.clear()
        with caplog.at_level(logging.INFO, "nnc.passes"):
            run_passes(graph_of(ops.relu(tensor(2))), disabled)
        return {message.partition(":")[0] for message in caplog.messages}

    everything = passes_run(["another-stage", "legalize"])
    assert everything == {"dequantize-constants", "remove-empty", "legalize", *OPTIMISATIONS}
    for name in OPTIMISATIONS:
        assert passes_run([name]) == everything - {name}


def test_graph_deeper_than_the_call_stack():
    x = tensor(1, 2, 3, 3)
    for _ in range(300):
        x = ops.relu(ops.Add(x, ops.channels_first(conv(ops.channels_last(x), 2))))
    assert kinds(run_passes(graph_of(x))) == "Transpose " + "Conv+ " * 300 + "Transpose"
