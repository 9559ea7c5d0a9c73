"""No sum of the runtime loses accuracy with its length, on its own kernels, its reference operators or OpenCL."""

import numpy as np
import pytest

from tests.backends.test_long_sums import LONG, PRODUCT, TERM, TOLERANCE, WEIGHT
from tests.importers.tflite.test_quantization import STRIDES, scaled
from tests.importers.tflite.writer import Fed, Writer
from tests.support.nnfw import Session

VALID = {"padding": 1, **STRIDES}


def terms(*shape):
    return Fed(np.full(shape, TERM))


def weights(*shape):
    return np.full(shape, WEIGHT)


def long_sums():
    """Operators with their operands and options, and then the exact result."""
    square = LONG * float(TERM) ** 2
    yield "BATCH_MATMUL", (terms(2, LONG), terms(LONG, 3)), {"adjointRhs": False}, square
    yield "BATCH_MATMUL", (terms(2, LONG), terms(3, LONG)), {"adjointRhs": True}, square
    for rows, depth in (1, LONG), (40, 2**16):
        yield "FULLY_CONNECTED", (terms(rows, depth), weights(3, depth), None), {"keepNumDims": False}, depth * PRODUCT
    yield "CONV_2D", (terms(1, 3, 16, 8000), weights(2, 3, 3, 8000)), VALID, 72_000 * PRODUCT
    yield "CONV_2D", (terms(1, 200, 201, 1), weights(2, 200, 200, 1)), VALID, 40_000 * PRODUCT
    yield "DEPTHWISE_CONV_2D", (terms(1, 200, 205, 2), weights(1, 200, 200, 2)), VALID, 40_000 * PRODUCT
    yield "TRANSPOSE_CONV", ([1, 1, 1, 2], weights(2, 1, 1, LONG), terms(1, 1, 1, LONG)), VALID, LONG * PRODUCT
    for kind, side in ("AVERAGE_POOL_2D", 250), ("AVERAGE_POOL_2D", 1000), ("L2_POOL_2D", 1000):
        yield kind, (terms(1, side, side, 2),), {"filterHeight": side, "filterWidth": side, **VALID}, TERM
    yield "MEAN", (terms(2**21, 2), [0]), {}, TERM
    yield "SOFTMAX", (terms(1, 2**21),), {"beta": 1}, 2.0**-21


@pytest.mark.parametrize(
    "settings", [{}, {"REFERENCE_KERNELS": 1}, pytest.param({"BACKENDS": "opencl"}, marks=pytest.mark.slow)], ids=str
)
def test_floats(settings, nnfw, tmp_path, request):
    if "BACKENDS" in settings:
        request.getfixturevalue("pocl")
    writer, sums = Writer(), list(long_sums())
    for kind, operands, options, _ in sums:
        writer.apply(kind, *operands, **options)
    results = Session(nnfw, writer.save(tmp_path), **settings).run(writer.arrays)
    errors = [
        (kind, np.abs(y / np.float64(exact) - 1).max()) for y, (kind, *_, exact) in zip(results, sums, strict=True)
    ]
    assert [(kind, error) for kind, error in errors if not error < TOLERANCE] == []


def test_a_quantized_softmax_counts_a_million_tiny_terms(nnfw, tmp_path):
    logits = np.full((1, 2**20), -17, np.int8)
    logits[0, 0] = 0
    writer = Writer()
    x = writer.input(Fed(logits), quantization=scaled(1))
    writer.graph.outputs = [writer.tensor(np.uint8, quantization=scaled(1 / 256))]
    writer.operator("SOFTMAX", [x], writer.graph.outputs, beta=1)
    (result,) = Session(nnfw, writer.save(tmp_path)).run(writer.arrays)
    assert result[0, 0] == round(256 / (1 + 2**20 * np.exp(-17)))
