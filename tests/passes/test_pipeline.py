import logging

from nnc import ops
from nnc.passes import OPTIMISATIONS, run_passes
from tests.support.graphs import conv, graph_of, kinds, tensor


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
