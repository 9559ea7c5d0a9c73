"""Quantizing only the weights."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.errors import Error
from nnc.ir import Graph, placeholder
from nnc.ops.low_bit import IntegerLowBitDense
from nnc.quantization.weights import round_in_blocks
from tests.support.compiled import assert_compiled_matches
from tests.support.graphs import conv, graph_of, random_inputs, tensor


def matrix(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32) / np.float32(shape[0] ** 0.5)


def language_model():
    """With its embedding tied to its output layer."""
    ids, table = placeholder("ids", (1, 6), np.int64), matrix(0, 512, 128) * 20
    x = ops.Gather(0)(table, ids, name="embed")
    hidden = ops.relu(ops.MatMul()(x, matrix(1, 128, 200), name="up"))
    x = ops.Add(x, ops.MatMul()(hidden, matrix(2, 200, 128), name="down"))
    return Graph([ids], {"logits": ops.MatMul()(x, table.T, name="head")})


def stored_bytes(graph):
    return Pipeline.of().lower(graph).weights.size


def error_of(graph, original):
    inputs = random_inputs(original, seed=9)
    (got,), (exact,) = nnc.Interpreter(graph).run(inputs), nnc.Interpreter(original).run(inputs)
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(("to", "bits", "share", "error"), [("int8", 8, 0.28, 0.015), ("int4", 4, 0.16, 0.15)])
@pytest.mark.parametrize("kind", ["weights", "dynamic"])
def test_weights_shrink_without_calibration(to, bits, share, error, kind):
    graph = language_model()
    quantized = nnc.quantize(graph, to=f"{to}-{kind}", max_error=0.5)
    assert quantized.weight_bits == dict.fromkeys(["embed", "up", "down", "head"], bits)
    assert stored_bytes(quantized.graph) < share * stored_bytes(graph)
    assert 0 < error_of(quantized.graph, graph) < error
    assert any(isinstance(node.op, IntegerLowBitDense) for node in quantized.graph.nodes) == (kind == "dynamic")


def test_the_layers_that_err_most_keep_more_bits():
    x = tensor(4, 64)
    loud, quiet = ops.MatMul()(x, matrix(0, 64, 64), name="loud"), ops.MatMul()(x, matrix(1, 64, 64) / 30, name="quiet")
    graph = graph_of(ops.Add(loud, quiet))
    for budget, bits, others in (0.3, 4, 4), (0.03, 8, 4), (0.003, 32, 8):
        quantized = nnc.quantize(graph, to="int4-weights", max_error=budget)
        assert quantized.weight_bits == {"loud": bits, "quiet": others}
        assert quantized.kept_in_float == ("loud",) * (bits == 32)
        assert error_of(quantized.graph, graph) < budget
    with pytest.raises(Error, match="nothing is gained"):
        nnc.quantize(graph, to="int4-weights", max_error=1e-6)


def test_a_named_layer_stays_in_float_with_those_tied_to_it():
    quantized = nnc.quantize(language_model(), to="int8-weights", keep_float=["head"])
    assert quantized.weight_bits == {"up": 8, "down": 8}
    with pytest.raises(Error, match="no layer"):
        nnc.quantize(language_model(), to="int8-weights", keep_float=["*"])


def test_nibbles_use_all_sixteen_levels_and_keep_zeros():
    weights = matrix(0, 50, 64)
    weights[0] = 0
    codes, scales = round_in_blocks(weights, 4)
    blocks, rounded = weights[1:].reshape(-1, 32), codes * scales.repeat(32, axis=1)
    step = np.abs(blocks).max(axis=1, keepdims=True) / 7
    assert np.linalg.norm(rounded - weights) < 0.95 * np.linalg.norm(np.rint(blocks / step) * step - blocks)
    assert not rounded[0].any()


@pytest.mark.slow
def test_convolutions_are_stored_as_bytes(tmp_path):
    x = ops.relu(conv(tensor(1, 19, 18, 20), 70, (3, 3), pads=[(1, 1), (1, 1)]))
    graph = graph_of(conv(conv(conv(x, 96), 96, (3, 3), groups=2, strides=(2, 2)), 300))
    quantized = nnc.quantize(graph, to="int8-weights").graph
    assert stored_bytes(quantized) < 0.3 * Pipeline.of(disable=["winograd"]).lower(graph).weights.size
    assert_compiled_matches([quantized], tmp_path)
