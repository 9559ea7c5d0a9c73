import logging

import numpy as np
import pytest

from nnc import ops
from nnc.passes import declined_fusions, run_passes
from tests.support.graphs import conv, graph_of, noise, random_graph, tensor

X = tensor(1, 6, 6, 4)
SAME = [(1, 1), (1, 1)]


def declined(*results):
    return declined_fusions(run_passes(graph_of(*results)))


def dense(x, weights, name=""):
    return ops.Conv(ops.Window.of([1, 1]))(x, weights, noise(4), name=name)


def layer_norm(x, mean_axes, variance_axes):
    centred = ops.Sub(x, ops.Reduce("mean", mean_axes)(x))
    variance = ops.Reduce("mean", variance_axes)(ops.Mul(centred, centred))
    return ops.Div(centred, ops.Sqrt(ops.Add(variance, 1e-5)), name="layer")


def shared_result():
    y = conv(X, 4, name="conv")
    return y, ops.Tanh(y, name="layer")


def shared_weights():
    weights = noise(4, 1, 1, 4)
    return [ops.Mul(dense(ops.Tanh(dense(X, weights)), weights, "layer"), noise(4))]


def shared_scale():
    scaled = ops.Mul(X, noise(4), name="scale")
    return scaled, conv(scaled, 4, name="layer")


def padded_with(fill, layer):
    return [layer(ops.pad(X, [(0, 0), *SAME, (0, 0)], fill=fill))]


NEAR_MISSES = {
    "not fused into 'conv': that layer's result is also needed elsewhere": shared_result(),
    "the result of 'scale' is also needed elsewhere": shared_scale(),
    "the weights are shared": shared_weights(),
    "the weights are whole numbers": [ops.Mul(dense(X, np.ones((4, 1, 1, 4), "f4"), "layer"), 0.3)],
    "the padding must not be shifted": [conv(ops.Add(X, noise(4)), 4, [3, 3], name="layer", pads=SAME)],
    "its operand float32[6x1] is neither": [ops.Add(conv(X, 4), noise(6, 1), name="layer")],
    "different axes": [layer_norm(tensor(3, 4, dtype="f8"), (1,), (0, 1))],
    "only float32": [layer_norm(tensor(3, 4, dtype="f8"), (1,), (1,))],
    "its fill of 2 differs": padded_with(2, lambda x: conv(x, 4, [3, 3], name="layer")),
    "could be a window's maximum": padded_with(0, lambda x: ops.MaxPool(ops.Window.of([3, 3]))(x, name="layer")),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_a_near_miss_says_why(reason):
    found = declined(*NEAR_MISSES[reason])
    assert list(found) == ["layer"] and reason in found["layer"]


def test_what_applied_or_never_came_near_is_not_mentioned():
    assert not declined(ops.hard_swish(ops.Mul(conv(X, 4), noise(4))), ops.Tanh(X), layer_norm(X, (3,), (3,)))


def test_a_shift_that_ended_in_an_epilogue_is_not_mentioned():
    assert not declined(conv(ops.Add(ops.relu(conv(X, 4)), noise(4)), 4, [3, 3], pads=SAME))


def test_an_obstacle_that_a_pass_removed_is_not_mentioned():
    y = conv(X, 4)
    assert not declined(ops.Where(np.array(True), ops.Tanh(y), y))


def test_the_log_has_each_layer_once(caplog):
    with caplog.at_level(logging.INFO, "nnc.passes"):
        run_passes(graph_of(*shared_result()))
    assert [line for line in caplog.messages if line.startswith("layer")] == [
        f"layer 'layer': {next(iter(NEAR_MISSES))}"
    ]


def test_any_graph_can_be_asked_about():
    graphs = [run_passes(random_graph(seed)) for seed in range(20)]
    assert any(list(map(declined_fusions, graphs)))
