"""Weights of 4 and 8 bits in float layers: their meaning is ONNX Runtime's, and they stay small."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.errors import Error
from nnc.ops.low_bit import IntegerLowBitDense, LowBitDense, LowBitGather
from nnc.passes import fold_layers, run_passes
from tests.support.onnx_models import Fixed, floats, load, onnx_runtime_session, single_node

RANDOM = np.random.default_rng(0)


def packed(*shape):
    return RANDOM.integers(256, size=shape, dtype=np.uint8)


def scales(*shape):
    return RANDOM.uniform(-0.1, 0.1, shape).astype(np.float32)


def stored(name, data_type, *shape):
    low, high = {"INT4": (-8, 8), "UINT4": (0, 16), "INT8": (-128, 128), "UINT8": (0, 256)}[data_type]
    values = RANDOM.integers(low, high, shape).reshape(-1).tolist()
    return helper.make_tensor(name, getattr(TensorProto, data_type), shape, values)


def model_of(nodes, feed, constants, outputs=("y",)):
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "g", inputs, results, constants), opset_imports=opsets, ir_version=10
    )


def check(model, feed, folder, tolerance=1e-5):
    """As imported, optimised, and expanded for a package. Returns the optimised graph's operators."""
    graph, expected = load(model, folder), onnx_runtime_session(model).run(None, feed)
    optimised = run_passes(graph)
    for each in graph, optimised, fold_layers(graph):
        for got, wanted in zip(nnc.Interpreter(each).run(feed), expected, strict=True):
            np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max(), strict=True)
    return [getattr(node.op, "core", node.op) for node in optimised.nodes]


def n_bits(bits=4, block=32, depth=64, zeros=None, rows=(2, 3), g_idx=None, **attributes):
    blocks = -(-depth // block)
    zero_points = {None: None, "packed": packed(10, -(-blocks * bits // 8)), "float": 8 + 9 * scales(10, blocks)}[zeros]
    constants = packed(10, blocks, block * bits // 8), scales(10, blocks), zero_points, g_idx, scales(10)
    operands = floats(*rows, depth), *(None if x is None else Fixed(x) for x in constants)
    sizes = {"K": depth, "N": 10, "bits": bits, "block_size": block}
    return single_node("MatMulNBits", *operands, domain="com.microsoft", **sizes | attributes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rows": ()},
        {"block": 16, "depth": 70, "zeros": "packed"},
        {"block": 128, "depth": 200, "zeros": "float"},
        {"bits": 8, "depth": 90, "zeros": "packed"},
        {"bits": 2, "depth": 160, "zeros": "packed"},
        {"depth": 96, "g_idx": RANDOM.permutation(np.arange(96, dtype=np.int32) // 32)},
    ],
)
def test_matmul_n_bits(options, tmp_path):
    assert LowBitDense(max(options.get("bits", 4), 4)) in check(*n_bits(**options), tmp_path)


def test_only_the_last_accuracy_level_rounds_activations(tmp_path):
    assert LowBitDense(4) in check(*n_bits(accuracy_level=1), tmp_path)
    assert IntegerLowBitDense(4) in check(*n_bits(accuracy_level=4), tmp_path, tolerance=0.02)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"N": 11}, "must have the shape"),
        ({"K": 63}, "cannot multiply"),
        ({"block_size": 0}, "block size"),
        ({"bits": 3}, "number of bits"),
        ({"weight_prepacked": 1}, "packed for a GPU"),
        ({"g_idx": np.zeros(64, np.int32)}, "group indices"),
    ],
)
def test_a_bad_matmul_n_bits_is_refused(options, problem, tmp_path):
    with pytest.raises(Error, match=problem):
        load(n_bits(**options)[0], tmp_path)


@pytest.mark.parametrize(
    ("data_type", "shape", "grid", "attributes"),
    [
        ("UINT8", (7, 32), (7, 2), {"block_size": 32}),
        ("UINT8", (7, 3, 40), (7, 3, 3), {"block_size": 16, "bits": 8, "quantize_axis": 2}),
        ("INT4", (7, 40), (7, 3), {"block_size": 16}),
        ("UINT4", (40, 7), (3, 7), {"block_size": 16, "quantize_axis": 0, "gather_axis": 1}),
    ],
)
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(data_type, shape, grid, attributes, has_zeros, tmp_path):
    zeros = (7, 1) if shape == (7, 32) else grid
    constants = [
        stored("w", data_type, *shape),
        numpy_helper.from_array(scales(*grid), "s"),
        stored("z", data_type, *zeros),
    ]
    node = helper.make_node("GatherBlockQuantized", "wisz"[: 3 + has_zeros], "y", domain="com.microsoft", **attributes)
    feed = {"i": np.array([[0, 6, -7], [-1, 7, -8]])}
    check(model_of([node], feed, constants[: 2 + has_zeros]), feed, tmp_path)


def dequantized(data_type, shape, grid, **attributes):
    constants = [
        stored("q", data_type, *shape),
        numpy_helper.from_array(scales(*grid), "s"),
        stored("z", data_type, *grid),
    ]
    return helper.make_node("DequantizeLinear", "qsz", "w", **attributes), constants


@pytest.mark.parametrize("data_type", ["INT4", "UINT4", "INT8", "UINT8"])
@pytest.mark.parametrize(
    ("grid", "attributes"),
    [((), {}), ((9,), {"axis": 1}), ((3, 9), {"axis": 0, "block_size": 32}), ((4, 9), {"axis": 0, "block_size": 20})],
)
def test_dequantized_weights_stay_small(data_type, grid, attributes, tmp_path):
    node, constants = dequantized(data_type, (75, 9), grid, **attributes)
    nodes = [
        node,
        helper.make_node("MatMul", "xw", "y"),
        helper.make_node("Transpose", "w", "t"),
        helper.make_node("Gemm", "xt", "g", transB=1),
        helper.make_node("Gather", "ti", "e"),
    ]
    feed, bits = {"x": floats(2, 75), "i": np.array([8, -2])}, int(data_type[-1])
    found = check(model_of(nodes, feed, constants, "yge"), feed, tmp_path)
    assert {LowBitDense(bits), LowBitGather(bits)} <= set(found)
    assert not any(isinstance(op, ops.Conv | ops.MatMul | ops.Gather) for op in found)


@pytest.mark.parametrize(
    ("grid", "attributes"),
    [((40,), {"axis": 0}), ((40, 3), {"axis": 1, "block_size": 16}), ((20, 40), {"axis": 0, "block_size": 2})],
)
def test_scales_that_are_no_blocks_of_the_depth(grid, attributes, tmp_path):
    node, constants = dequantized("INT4", (40, 40), grid, **attributes)
    nodes = [node, helper.make_node("MatMul", "xw", "y"), helper.make_node("Gather", "wi", "e", axis=1)]
    feed = {"x": floats(2, 40), "i": np.array([[8, -2]])}
    check(model_of(nodes, feed, constants, "ye"), feed, tmp_path)


def test_four_bit_activations_are_refused(tmp_path):
    constants = [numpy_helper.from_array(scales(), "s"), stored("z", "INT4", 1)]
    nodes = [helper.make_node("Transpose", "z", "t"), helper.make_node("QuantizeLinear", "xst", "q")]
    model = model_of([*nodes, helper.make_node("DequantizeLinear", "qst", "y")], {"x": floats(3)}, constants)
    with pytest.raises(Error, match="quantizes to 4 bits"):
        load(model, tmp_path)


def test_a_tied_table_is_stored_once(tmp_path):
    table, grid = packed(512, 4, 16), scales(512, 4).astype(np.float16).astype(np.float32)
    constants = [
        numpy_helper.from_array(x, name) for name, x in zip("wsn", (table, grid, np.array([512, 64])), strict=True)
    ]
    blocks = {"block_size": 32, "domain": "com.microsoft"}
    nodes = [
        helper.make_node("Reshape", "wn", "t"),
        helper.make_node("GatherBlockQuantized", "tis", "e", **blocks),
        helper.make_node("MatMulNBits", "ews", "y", K=128, N=512, accuracy_level=4, **blocks),
    ]
    graph = load(model_of(nodes, {"i": np.array([1, 2])}, constants), tmp_path)
    assert Pipeline.of().lower(graph).weights.size <= table.nbytes + 2 * grid.size + 256


def test_weights_stay_small_in_a_branch(tmp_path):
    node, constants = dequantized("INT4", (64, 64), (2, 64), axis=0, block_size=32)
    constants += [numpy_helper.from_array(packed(64, 2, 16), "b"), numpy_helper.from_array(scales(64, 2), "bs")]
    blocks = helper.make_node("MatMulNBits", ["x", "b", "bs"], "e", domain="com.microsoft", K=64, N=64, block_size=32)
    sides = {"then_branch": [node, helper.make_node("MatMul", "xw", "t")], "else_branch": [blocks]}
    bodies = {
        name: helper.make_graph(nodes, name, [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])])
        for name, nodes in sides.items()
    }
    for condition in True, False:
        feed = {"x": floats(2, 64), "c": np.array(condition)}
        branch, *_ = check(model_of([helper.make_node("If", "c", "y", **bodies)], feed, constants), feed, tmp_path)
        assert [body.nodes[0].op for body in branch.bodies] == [LowBitDense(4)] * 2
