"""Weights of fewer than 8 bits, and in blocks."""

import numpy as np
import pytest

import nnc
from nnc.errors import Error
from nnc.ops.low_bit import LowBitDense, LowBitGather, pack_nibbles
from nnc.passes import run_passes
from tests.importers.tflite.writer import Writer, fed, floats, table
from tests.support.environment import package
from tests.support.seeded import RANDOM

INT4, INT8, INT2 = 17, 9, 19


def weights(writer, values, type_code, quantization):
    data = values.reshape(-1).view(np.uint8)
    if type_code == INT2:
        data = (data[::2] & 3) | (data[1::2] & 3) << 2
    data = data if type_code == INT8 else pack_nibbles(np.pad(data & 15, (0, len(data) % 2)))
    return writer.constant(data, values.shape, type=type_code, quantization=quantization)


def in_blocks(writer, scales, block, zero_points=None):
    zeros = -1 if zero_points is None else writer.constant(zero_points)
    details = table("BlockwiseQuantization", scales=writer.constant(scales), zeroPoints=zeros, blockSize=block)
    return table("QuantizationParameters", detailsType=2, details=details)  # TFLite's number for this kind.


def layers(writer, matrix, depth):
    x, indices = writer.input(floats(3, depth)), writer.input(fed([4, 0]))
    writer.graph.outputs = [writer.tensor(np.float32), writer.tensor(np.float32)]
    writer.operator("FULLY_CONNECTED", [x, matrix, -1], writer.graph.outputs[:1])
    writer.operator("EMBEDDING_LOOKUP", [indices, matrix], writer.graph.outputs[1:])


def check(writer, real, bits, folder):
    graph = writer.load(folder)
    optimised = run_passes(graph)
    assert {LowBitDense(bits), LowBitGather(bits)} <= {node.op for node in optimised.nodes}
    for each in graph, optimised:
        product, rows = nnc.Interpreter(each).run(writer.arrays)
        np.testing.assert_allclose(product, writer.arrays[0] @ real.T, atol=1e-6 * np.abs(product).max(), rtol=1e-5)
        np.testing.assert_array_equal(rows, real[[4, 0]])


@pytest.mark.parametrize(("type_code", "reach", "depth"), [(INT4, 8, 33), (INT8, 127, 33), (INT2, 2, 32)])
def test_weights_with_a_scale_for_each_channel(type_code, reach, depth, tmp_path):
    writer, values = Writer(), RANDOM.integers(-reach, reach, (5, depth), np.int8)
    scales = RANDOM.uniform(0.01, 1, 5).astype(np.float32)
    quantization = table("QuantizationParameters", scale=scales.tolist(), zeroPoint=[0] * 5)
    layers(writer, weights(writer, values, type_code, quantization), depth)
    check(writer, values * scales[:, None], 8 if type_code == INT8 else 4, tmp_path)


@pytest.mark.parametrize("zero_points", [None, RANDOM.integers(-8, 8, (5, 2), np.int32)])
def test_weights_in_blocks(zero_points, tmp_path):
    writer, values = Writer(), RANDOM.integers(-8, 8, (5, 64), np.int8)
    scales = RANDOM.uniform(0.01, 1, (5, 2)).astype(np.float16)
    layers(writer, weights(writer, values, INT4, in_blocks(writer, scales, 32, zero_points)), 64)
    centred = values - (0 if zero_points is None else zero_points.repeat(32, axis=1))
    check(writer, centred.astype(np.float32) * scales.repeat(32, axis=1), 4, tmp_path)


@pytest.mark.parametrize(("block", "problem"), [(16, "scales do not fit"), (0, "blocks of")])
def test_blocks_that_do_not_fit_are_refused(block, problem, tmp_path):
    writer = Writer()
    layers(
        writer,
        weights(writer, np.ones((5, 64), np.int8), INT4, in_blocks(writer, np.ones((5, 2), np.float16), block)),
        64,
    )
    with pytest.raises(Error, match=problem):
        writer.load(tmp_path)


def test_four_bit_activations_are_refused(tmp_path):
    writer = Writer()
    writer.graph.outputs = [writer.tensor(np.int8, (4,), type=INT4)]
    writer.operator("QUANTIZE", [writer.input(floats(4))], writer.graph.outputs)
    with pytest.raises(Error, match="INT4 are not supported"):
        writer.load(tmp_path)


@pytest.mark.slow
def test_verify_allows_for_litert_rounding_an_embedding_again(tmp_path):
    package("ai_edge_litert.interpreter", "ai-edge-litert")
    writer, grid = Writer(), table("QuantizationParameters", scale=[0.01], zeroPoint=[0])
    embedding, matrix = (weights(writer, RANDOM.integers(-99, 99, (9, 64), np.int8), INT8, grid) for _ in range(2))
    rows, real = writer.tensor(np.int8, (2, 64), quantization=grid), writer.tensor(np.float32, (2, 64))
    writer.graph.outputs = [writer.tensor(np.float32, (2, 9))]
    writer.operator("GATHER", [embedding, writer.input(fed([4, 0]))], [rows], axis=0)
    writer.operator("DEQUANTIZE", [rows], [real])
    writer.operator("FULLY_CONNECTED", [real, matrix, -1], writer.graph.outputs, keepNumDims=False)
    report = nnc.verify(nnc.load(writer.save(tmp_path)), writer.arrays)
    assert report.passed and len(report.comparisons) == 2, report
