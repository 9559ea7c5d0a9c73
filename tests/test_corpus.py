"""Real trained models and known pitfalls, against the outputs that their own frameworks recorded."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

import nnc
from tests.support.corpus import needs_tensorflow
from tests.support.devices import emulator
from tests.support.environment import TEST_DATA, shared

COMPILED_IN_THE_QUICK_TIER = ("onnx/mnist_8", "onnx/ultraface_rfb_320", "tflite/mlperf_resnet8_fp32")
EMULATED_IN_THE_QUICK_TIER = ("tflite/mlperf_resnet8_fp32",)


def supported_cases():
    for path in sorted(TEST_DATA.glob("corpus/*/*/case.json")):
        case = json.loads(path.read_text())
        plain_float = case["precision"] == "float" and set(case["needs"]) <= {"fp16"}
        if plain_float:
            yield f"{path.parent.parent.name}/{path.parent.name}"


# Without the data, these few remain, and skip with the reason.
CASES = sorted({*supported_cases(), *COMPILED_IN_THE_QUICK_TIER})
INTERPRETED_CASES = [pytest.param(c, marks=pytest.mark.slow if needs_tensorflow(c) else ()) for c in CASES]
TIERED_CASES = [pytest.param(c, marks=() if c in COMPILED_IN_THE_QUICK_TIER else pytest.mark.slow) for c in CASES]


class Case:
    def __init__(self, name):
        folder = shared(f"corpus/{name}")
        if needs_tensorflow(name) and find_spec("tensorflow") is None:
            pytest.skip("pip install 'nnc-compiler[tensorflow]'")
        case = json.loads((folder / "case.json").read_text())
        boundary = {key: case[key] for key in ("input_shapes", "constants", "inputs", "outputs")}
        self.graph = nnc.load(folder / case["model"], weights=case["weights"] and folder / case["weights"], **boundary)
        self.tolerances = case["atol"]
        with np.load(folder / "io.npz") as recorded:
            self.inputs = [recorded[f"input_{k}"] for k in range(len(self.graph.inputs))]
            self.outputs = [recorded[f"output_{k}"] for k in range(len(self.tolerances))]

    def check(self, engine):
        for got, expected, atol in zip(engine.run(self.inputs), self.outputs, self.tolerances, strict=True):
            np.testing.assert_allclose(got, expected, rtol=0, atol=atol, strict=True)


@pytest.mark.parametrize("name", INTERPRETED_CASES)
def test_interpreted(name):
    case = Case(name)
    case.check(nnc.Interpreter(case.graph))


@pytest.mark.parametrize("name", TIERED_CASES)
def test_compiled(name, tmp_path):
    case = Case(name)
    with nnc.compile(case.graph, tmp_path).session(threads=2) as session:
        case.check(session)


@pytest.mark.parametrize("target", ["odroid-xu4", "aarch64"])
@pytest.mark.parametrize(
    "name", [pytest.param(c, marks=() if c in EMULATED_IN_THE_QUICK_TIER else pytest.mark.slow) for c in CASES]
)
def test_cross_compiled(name, target, tmp_path):
    case = Case(name)
    emulator(target)
    with nnc.compile(case.graph, tmp_path, target=target, self_test=False).session(threads=2) as session:
        case.check(session)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_verify_raises_no_false_alarm(name):
    report = nnc.verify(Case(name).graph)
    assert report.passed, report
