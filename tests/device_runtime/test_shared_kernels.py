"""The compiler's kernels with a geometry that is known only at run time, against the interpreter."""

import mmap
from pathlib import Path

import numpy as np
import pytest

import nnc
from tests.importers.tflite.test_quantization import STRIDES, scaled
from tests.importers.tflite.writer import Fed, Writer, assert_same
from tests.support.nnfw import Session
from tests.support.packages import assert_close
from tests.support.window_layers import WindowLayers


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_random_layers_are_right_and_the_same_at_any_thread_count(dtype, seed, nnfw, tmp_path):
    layers = WindowLayers(dtype, seed, count=70)
    alone, shared = (Session(nnfw, layers.save(tmp_path), NUM_THREADS=n).run(layers.arrays) for n in (1, 3))
    assert_close(alone, nnc.Interpreter(nnc.load(layers.save(tmp_path))).run(layers.arrays))
    assert all(map(np.array_equal, alone, shared))


def test_a_sum_that_would_overflow_32_bits_does_not_wrap(nnfw, tmp_path):
    writer = Writer()
    x = writer.input(Fed(np.full((1, 1, 1, 4), 100, np.int8)), quantization=scaled(1e-4))
    weights = writer.constant(np.full((1, 1, 1, 4), 100, np.int8), quantization=scaled(1e-4))
    bias = writer.constant(np.int32([2**31 - 1]), quantization=scaled(1e-8))
    writer.graph.outputs = [writer.tensor(np.int8, quantization=scaled(1))]
    writer.operator("CONV_2D", [x, weights, bias], writer.graph.outputs, **STRIDES)
    assert_same(Session(nnfw, writer.save(tmp_path)).run(writer.arrays), [np.full((1, 1, 1, 1), 21, np.int8)])


def test_a_wide_window_on_a_tall_image_stages_no_gigabytes(nnfw, tmp_path):
    """On a 32-bit machine the size of that scratch would wrap around."""

    def mapped_pages():
        return int(Path("/proc/self/statm").read_text().split()[0])

    writer = Writer()
    x = writer.input(Fed(np.ones((1, 2**16, 1, 1), np.float32)))
    weights = writer.constant(np.arange(255, dtype=np.float32).reshape(1, 1, 255, 1))
    writer.graph.outputs = [writer.tensor(np.float32)]
    writer.operator("CONV_2D", [x, weights], writer.graph.outputs, dilationWFactor=255, **STRIDES)
    session, before = Session(nnfw, writer.save(tmp_path)), mapped_pages()
    session.prepare()
    assert (mapped_pages() - before) * mmap.PAGESIZE < 2**28
    assert_same(session.run(writer.arrays), [127 * writer.arrays[0]])
