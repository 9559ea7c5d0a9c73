"""No sum loses accuracy with its length. Equal terms are the hard case: their rounding errors all lean one way."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.backends.opencl.gpus import LARGE, MALI
from nnc.ir import INT32
from nnc.ops.reduction import add_up
from nnc.passes.quantized import lower_to_integers
from tests.support import opencl
from tests.support.compiled import merged
from tests.support.devices import emulator
from tests.support.graphs import graph_of, tensor
from tests.support.toolchains import PLATFORMS, toolchain

TERM, WEIGHT = np.float32(0.7), np.float32(0.3)
PRODUCT = float(TERM) * float(WEIGHT)
TOLERANCE = 5e-6
LONG = 200_003


def filtered(shape, outputs, kernel, groups=1, op=ops.Conv, **window):
    weights = np.full((outputs, *kernel, shape[-1] // groups), WEIGHT)
    return op(ops.Window.of(kernel, **window), groups)(tensor(*shape), weights, np.ones(outputs, np.float32))


def vector_sums():
    """Each kind that has an OpenCL kernel too, with its exact result where every input is TERM."""
    yield "product", ops.MatMul()(tensor(3, LONG), tensor(LONG, 5)), LONG * float(TERM) ** 2
    yield "dense", filtered((2, LONG), 3, ()), LONG * PRODUCT + 1
    yield "dense in passes", filtered((40, 2**16), 3, ()), 2**16 * PRODUCT + 1
    yield "channels", filtered((1, 4, 5, 8000), 3, (3, 3)), 9 * 8000 * PRODUCT + 1
    yield "wide", filtered((1, LONG + 2, 1), 2, (LONG,)), LONG * PRODUCT + 1
    yield "tall", filtered((1, 30_000, 2, 2), 3, (30_000, 1)), 60_000 * PRODUCT + 1
    yield "dilated", filtered((1, 60_001, 2), 3, (30_000,), dilations=(2,)), 60_000 * PRODUCT + 1
    yield "depthwise", filtered((1, 100, 302, 3), 3, (100, 300), groups=3), 30_000 * PRODUCT + 1
    yield "pool", ops.AveragePool(ops.Window.of((100, 300)))(tensor(1, 101, 302, 3)), TERM
    yield "sum across lines", ops.Reduce("sum", (0,))(tensor(2**21, 2)), 2**21 * float(TERM)
    yield "mean along a line", ops.Reduce("mean", (1,))(tensor(1, 2**23 + 3)), TERM
    area = ops.Taps(np.arange(2 * LONG).reshape(2, LONG), np.full((2, LONG), WEIGHT))
    yield "resize", ops.resize(tensor(1, 2 * LONG, 3), {1: area}), LONG * PRODUCT


def other_sums():
    places, updates = ops.Cast(INT32)(tensor(LONG)), tensor(LONG, 2)
    yield "scatter", ops.Scatter(ops.Add)(tensor(1, 2), places, updates), (LONG + 1) * float(TERM)
    factor = np.float32(1.00001) / TERM
    yield "factors", ops.Reduce("product", (0,))(ops.Mul(tensor(LONG), factor)), float(TERM * factor) ** LONG
    yield "transposed", filtered((1, 1, 1, LONG), 2, (2, 2), op=ops.ConvTranspose, strides=(2, 2)), LONG * PRODUCT + 1
    weights = np.full((1, LONG), WEIGHT)
    yield (
        "computed weights",
        ops.Conv(ops.Window.of(()))(tensor(2, LONG), ops.Mul(tensor(1, 1), weights / TERM), np.zeros(1, np.float32)),
        LONG * PRODUCT,
    )


def line_sums():
    """Results that depend on a sum, on lines whose first element differs from the rest."""
    count, gap = 2**21, 1 - float(TERM)
    x = ops.Max(tensor(count, 2), ops.pad(ops.Div(one := tensor(1, 1), one), [(0, count - 1), (0, 0)]))
    is_first = np.arange(count)[:, None] == 0
    yield "softmax", ops.Softmax(0)(x), np.where(is_first, np.exp(gap), 1) / (np.exp(gap) + count - 1)
    signs = np.resize(np.float32([1, -1]), (count, 1))
    yield "normalize", ops.Normalize((0,), 0)(ops.Mul(tensor(count, 2), signs)), signs


def inputs_of(graph):
    return [np.full(x.shape, TERM) for x in graph.inputs]


def check(sums, prepare):
    """`prepare` takes a graph, and gives what runs it. An infinite term must give an infinite sum, and not NaN."""
    names, results, expected = zip(*sums, strict=True)
    graph = merged([graph_of(result) for result in results])
    run, arrays = prepare(graph), inputs_of(graph)
    errors = [np.abs(y / np.float64(exact) - 1).max() for y, exact in zip(run(arrays), expected, strict=True)]
    assert {name: error for name, error in zip(names, errors, strict=True) if not error < TOLERANCE} == {}

    for array in arrays:
        array.flat[0] = np.inf
    firsts = {name: y.flat[0] for name, y in zip(names, run(arrays), strict=True)}
    assert all(firsts[name] == np.inf for name, _, _ in vector_sums()), firsts


def every_sum():
    return [*vector_sums(), *line_sums(), *other_sums()]


def test_the_interpreter():
    check(every_sum(), lambda graph: nnc.Interpreter(graph).run)


def on_one_thread_and_three(artifact):
    def run(arrays):
        with artifact.session() as alone, artifact.session(threads=3) as shared:
            results = alone.run(arrays)
            for result, threaded in zip(results, shared.run(arrays), strict=True):
                np.testing.assert_array_equal(threaded, result)
        return results

    return run


def test_the_cpu_kernels(tmp_path):
    check(every_sum(), lambda graph: on_one_thread_and_three(nnc.compile(graph, tmp_path)))


@pytest.mark.slow
@pytest.mark.parametrize("target", [name for name in PLATFORMS if name != "armv7-softfp"])
def test_every_instruction_set(target, tmp_path):
    emulator(target) if target in ("aarch64", "armv7") else toolchain(target)
    check(every_sum(), lambda graph: on_one_thread_and_three(nnc.compile(graph, tmp_path, target=target)))


@pytest.mark.usefixtures("pocl")
@pytest.mark.parametrize("gpu", [MALI, pytest.param(LARGE, marks=pytest.mark.slow)], ids=["mali", "large"])
def test_the_opencl_kernels(gpu, tmp_path):
    def prepare(graph):
        artifact = opencl.build(graph, tmp_path, gpu, pin={"*": "opencl"})

        def run(arrays):
            with artifact.session() as session:
                return session.run(arrays)

        return run

    check([*vector_sums(), *line_sums()], prepare)


def test_a_recurrent_layer_with_a_wide_state(tmp_path):
    """The projection makes the state wide, without a square matrix of that size."""
    weights, projection = np.full((4, LONG), WEIGHT / LONG), np.ones((LONG, 1), np.float32)
    result, *_ = ops.Lstm().over(
        tensor(1, 1, 4), hidden=tensor(1, LONG), cell=tensor(1, 1), weights=weights, projection=projection
    )
    graph = merged([graph_of(result)])
    total = float(TERM) * (1 + LONG * float(weights[0, 0]))
    gate = 1 / (1 + np.exp(-total))
    exact = gate * np.tanh(gate * (float(TERM) + np.tanh(total)))
    with nnc.compile(graph, tmp_path).session() as session:
        for engine in nnc.Interpreter(graph), session:
            np.testing.assert_allclose(engine.run(inputs_of(graph))[0], exact, TOLERANCE)


def test_a_recurrent_layer_that_normalizes_many_units(tmp_path):
    units = 2**17
    ones = np.ones(4 * units, np.float32)
    result, *_ = ops.Lstm().over(
        ops.Mul(tensor(1, 1, 4 * units), np.resize(np.float32([1, -1]), 4 * units)),
        hidden=tensor(1, 1),
        cell=tensor(1, units),
        weights=0 * ones[:, None],
        projection=np.full((1, units), WEIGHT),
        gains=ones,
        shifts=0 * ones,
    )
    graph = merged([graph_of(result)])
    signs = np.array([1, -1])
    gates = 1 / (1 + np.exp(-signs))
    exact = units * float(WEIGHT) * np.mean(gates * np.tanh(gates * (float(TERM) + np.tanh(signs))))
    with nnc.compile(graph, tmp_path).session() as session:
        for engine in nnc.Interpreter(graph), session:
            np.testing.assert_allclose(engine.run(inputs_of(graph))[0], exact, TOLERANCE)


def test_a_sum_of_many_tensors():
    graph = graph_of(add_up([tensor(1)] * 4000))
    np.testing.assert_allclose(nnc.Interpreter(graph).run(inputs_of(graph))[0], 4000 * float(TERM), TOLERANCE)


def in_integers(function, stored, scale):
    """`function` between 8-bit tensors, of which the second has steps of `scale`."""
    x = tensor(*stored.shape, dtype=np.uint8)
    real = function(ops.Dequantize()(x, np.float32(1), np.uint8(0)))
    graph = lower_to_integers(graph_of(ops.Quantize()(real, np.float32(scale), np.uint8(0))))
    return nnc.Interpreter(graph).run([stored])[0].flat[0]


def test_a_quantized_resize_reads_all_of_its_taps():
    area = ops.Taps(np.arange(4096)[None], np.full((1, 4096), 2.0**-12))
    stripes = np.resize(np.uint8([0, 200, 200, 0]), 4096)
    assert in_integers(lambda x: ops.resize(x, {1: area}), stripes.reshape(1, -1, 1), 1) == 100


def test_a_quantized_softmax_counts_a_million_tiny_terms():
    logits = np.zeros((1, 2**20), np.uint8)
    logits[0, 0] = 17
    assert in_integers(ops.Softmax(1), logits, 1 / 256) == round(256 / (1 + 2**20 * np.exp(-17)))


def test_a_quantized_sum_does_not_wrap_at_32_bits():
    weights = ops.Dequantize()(np.full((1, LONG), 127, np.int8), np.float32(1), np.int8(0))
    dense = ops.Conv(ops.Window.of(()))
    stored = np.full((1, LONG), 200, np.uint8)
    assert in_integers(lambda x: dense(x, weights, np.zeros(1, np.float32)), stored, 127 * LONG) == 200
    assert in_integers(ops.Reduce("mean", (0,)), np.full(2**24, 200, np.uint8), 1) == 200
