import numpy as np
import pytest

import nnc
from nnc.verification import frameworks
from tests.support.environment import package
from tests.support.faults import break_kernel, break_pass
from tests.support.models import DIGITS, write_onnx


@pytest.fixture
def digits():
    return nnc.load(DIGITS / "digits.onnx")


def test_a_sound_compile_passes(digits):
    package("onnxruntime", "onnxruntime")
    report = nnc.verify(digits, threads=2)
    assert report and report.fault is None and not report.notes
    assert [comparison.reference.split()[0] for comparison in report.comparisons] == ["interpreter", "ONNX"]


def test_a_frameworks_rough_sigmoid_is_no_fault(tmp_path):
    package("onnxruntime", "onnxruntime")
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", "(float[99] x) => (float[99] y) { y = Sigmoid(x) }"))
    report = nnc.verify(graph, [np.linspace(-20, -12, 99)])
    assert report and len(report.comparisons) == 2


def test_a_fault_in_import(tmp_path):
    package("onnxruntime", "onnxruntime")
    text = "(float[9] x) => (float[9] y) {{ a = Tanh(x) b = LeakyRelu<alpha = {}>(a) y = Exp(b) }}"
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", text.format(0.1)))
    write_onnx(tmp_path / "m.onnx", text.format(0.2))  # As if the importer had misread the attribute.
    report = nnc.verify(graph)
    assert not report and [comparison.passed for comparison in report.comparisons] == [True, False]
    assert (report.fault.stage, report.fault.layer) == ("import", "b")


@pytest.mark.parametrize(
    ("name", "layer", "optimisation"), [("fold-affine", "conv1", "fold-affine"), ("legalize", "dense", None)]
)
def test_a_fault_in_a_pass(digits, monkeypatch, name, layer, optimisation):
    break_pass(monkeypatch, name, layer)
    fault = nnc.verify(digits).fault
    assert (fault.stage, fault.layer, fault.optimisation) == ("pass", layer, optimisation)


@pytest.mark.parametrize("optimisation", ["winograd", pytest.param(None, marks=pytest.mark.slow)])
def test_a_fault_in_generated_code(digits, monkeypatch, optimisation):
    break_kernel(monkeypatch, "conv2", unless_disabled=optimisation)
    fault = nnc.verify(digits).fault
    assert (fault.stage, fault.layer, fault.operator) == ("generated code", "conv2", "Conv")
    assert fault.optimisation == optimisation and fault.kernel


def test_it_says_what_it_could_not_check(tmp_path, monkeypatch):
    monkeypatch.setattr(frameworks, "find_spec", lambda package: None)
    text = "(float[9] x) => (float[9] log, float[9] zero) { log = Log(x) zero = Sub(log, log) }"
    report = nnc.verify(nnc.load(write_onnx(tmp_path / "m.onnx", text)))
    weak, unchecked = report.notes  # None about `log`: negative inputs were redrawn.
    assert report and "'zero'" in weak and "nnc-compiler[reference]" in unchecked


def test_given_inputs_are_checked(digits):
    with pytest.raises(nnc.Error, match="the shape is"):
        nnc.verify(digits, [np.zeros((8, 8), np.float32)])
