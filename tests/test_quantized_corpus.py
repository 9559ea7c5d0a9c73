"""Trained quantized models: near their framework's results, and the interpreter's very bits on every processor."""

import json

import numpy as np
import pytest

import nnc
from nnc.passes.quantized import float_layers, is_quantized
from nnc.targets import TARGETS, is_native, runs_on_host
from tests.support.devices import emulator
from tests.support.environment import TEST_DATA, shared

SAMPLE = "tflite/mlperf_resnet8_int8"
NATIVE = [name for name, target in TARGETS.items() if is_native(target) and runs_on_host(target)]
EMULATED = ["odroid-xu4", "aarch64", "aarch64-dotprod"]
QUICK_TARGETS = [NATIVE[-1], "odroid-xu4", "aarch64"]


def quantized_cases():
    for path in TEST_DATA.glob("corpus/*/*/case.json"):
        case = json.loads(path.read_text())
        if case["precision"] != "float" and not case["needs"]:
            yield f"{path.parent.parent.name}/{path.parent.name}"


CASES = sorted({*quantized_cases(), SAMPLE})


def load(name):
    folder = shared(f"corpus/{name}")
    case = json.loads((folder / "case.json").read_text())
    graph = nnc.load(folder / case["model"], inputs=case["inputs"], outputs=case["outputs"])
    with np.load(folder / "io.npz") as recorded:
        inputs = [recorded[f"input_{k}"] for k in range(len(graph.inputs))]
        return case, graph, inputs, [recorded[f"output_{k}"] for k in range(len(graph.outputs))]


def assert_near(case, outputs, recorded):
    for got, wanted, atol in zip(outputs, recorded, case["atol"], strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert np.mean(~(np.abs(got.astype(float) - wanted) <= atol)) <= case.get("max_mismatch_fraction", 0)


@pytest.mark.parametrize("name", [pytest.param(c, marks=pytest.mark.slow if "coral" in c else ()) for c in CASES])
def test_interpreted(name):
    case, graph, inputs, recorded = load(name)
    assert_near(case, nnc.Interpreter(graph).run(inputs), recorded)
    assert is_quantized(graph) == (case["precision"] == "quantized")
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
    case, graph, inputs, recorded = load(name)
    if target not in NATIVE:
        emulator(target)
    with nnc.compile(graph, tmp_path, target=target, self_test=False).session(threads=2) as session:
        outputs = session.run(inputs)
    assert_near(case, outputs, recorded)
    if is_quantized(graph):
        for got, wanted in zip(outputs, nnc.Interpreter(graph).run(inputs), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_verify_raises_no_false_alarm(name):
    report = nnc.verify(load(name)[1])
    assert report.passed, report
