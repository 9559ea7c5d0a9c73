"""ONNX's own operator tests, on the interpreter: each case is right or refused, and never wrong."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from nnc.errors import Unsupported
from nnc.importers import Boundary, import_model
from nnc.importers.onnx.parameters import parameter_inputs
from nnc.interpreter import Interpreter
from tests.support.onnx_models import run_onnx_runtime

pytestmark = pytest.mark.slow

# Of the cases in onnx 1.24.
FEWEST_PASSES = 1638

# These miss their own tolerance and are not counted as passes. Each is held to the absolute error beside it.
ROUNDING_MISSES = {
    # They want log(1 + tiny) to three digits. The log of a sum, which is ONNX's own definition, gives 0.
    r"test_(logsoftmax_small_log_probability|sce_small_loss)_float32": 2e-7,
    r"test_(logsoftmax_small_log_probability|sce_small_loss)_float64": 1e-16,
    # The expected values hold rounding noise where the exact result is 0.
    r"test_dft_inverse(_opset19)?$": 1e-6,
    # The expected values were rounded to float16 after every step; the miss is two units in the last place.
    r"test_attention_4d_causal_fp16_expanded$": 2**-11,
}

# It counts the overhang of ceil mode in the divisor. ONNX Runtime does not, and decides this case instead.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def as_arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def check(case, path, atol=None):
    onnx.save(case.model, path)
    inputs, expected = map(as_arrays, case.data_sets[0])
    feed = {info.name: array for info, array in zip(case.model.graph.input, inputs, strict=True)}
    if case.name == DISPUTED:
        expected = run_onnx_runtime(case.model, feed)
    constants = {name: feed.pop(name) for name in parameter_inputs(case.model) & set(feed)}
    shapes = {name: array.shape for name, array in feed.items() if isinstance(array, np.ndarray)}
    graph = import_model(path, Boundary(shapes, constants))
    for got, want in zip(Interpreter(graph).run(feed), expected, strict=True):
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, case.rtol, atol or case.atol, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def test_every_case_is_right_or_refused(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    passes, wrong = 0, {}
    for case in cases:
        bound = next((bound for pattern, bound in ROUNDING_MISSES.items() if re.match(pattern, case.name)), None)
        try:
            check(case, tmp_path / "model.onnx", bound)
            passes += bound is None and case.name != DISPUTED
        except Unsupported:
            continue
        except Exception as failure:
            wrong[case.name] = failure
    assert not wrong
    assert passes >= FEWEST_PASSES
