"""Trained quantized models: near their framework's results, and the interpreter's very bits on every processor."""

import numpy as np
import pytest

import nnc
from nnc.passes.quantized import float_layers, is_quantized
from nnc.targets import TARGETS, is_native, runs_on_host
from tests.support.corpus import Recording, in_tiers, names
from tests.support.devices import emulator

SAMPLE = "tflite/mlperf_resnet8_int8"
NATIVE = [name for name, target in TARGETS.items() if is_native(target) and runs_on_host(target)]
EMULATED = ["odroid-xu4", "aarch64", "aarch64-dotprod"]
QUICK_TARGETS = [NATIVE[-1], "odroid-xu4", "aarch64"]
CASES = sorted({*names("quantized"), SAMPLE})
SMALL = names("quantized", where=lambda case: case.model.stat().st_size < 500_000)


@pytest.mark.parametrize("name", in_tiers([SAMPLE, *SMALL], CASES))
def test_interpreted(name):
    case = Recording(name)
    case.check(nnc.Interpreter(graph := case.load()))
    assert is_quantized(graph) == (case.description["precision"] == "quantized")
    assert not is_quantized(graph) or float_layers(graph) == []


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=() if name == SAMPLE and target in QUICK_TARGETS else pytest.mark.slow)
        for name in CASES
        for target in dict.fromkeys(NATIVE + EMULATED)
    ],
)
def test_compiled(name, target, tmp_path):
    case = Recording(name)
    graph, ((inputs, _),) = case.load(), case.steps
    if target not in NATIVE:
        emulator(target)
    with nnc.compile(graph, tmp_path, target=target, self_test=False).session(threads=2) as session:
        (outputs,) = case.check(session)
    if is_quantized(graph):
        for got, wanted in zip(outputs, nnc.Interpreter(graph).run(inputs), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_verify_raises_no_false_alarm(name):
    report = nnc.verify(Recording(name).load())
    assert report.passed, report
