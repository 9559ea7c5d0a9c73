import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.verification import frameworks, reference
from tests.support.environment import package
from tests.support.faults import break_kernel, break_pass
from tests.support.models import DIGITS, write_onnx
from tests.verification.models import detector, stepped, weights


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
    ("name", "layer", "optimisation"), [("fold-padding", "conv1", "fold-padding"), ("legalize", "dense", None)]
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


def test_wrong_scores_beside_large_boxes(tmp_path, monkeypatch):
    break_pass(monkeypatch, "legalize", "logits")
    report = nnc.verify(detector(tmp_path))
    (found,) = report.comparisons[0].outputs
    assert found.error < found.tolerance < found.element_error and report.fault.layer == "logits"


def test_scores_that_were_imported_a_little_wrong(tmp_path):
    package("onnxruntime", "onnxruntime")
    graph = detector(tmp_path)
    detector(tmp_path, gain=1.01)
    report = nnc.verify(graph)
    assert [comparison.passed for comparison in report.comparisons] == [True, False]
    assert (report.fault.stage, report.fault.layer) == ("import", "logits")


def test_a_mismatch_stands_if_the_framework_hides_its_layers(tmp_path, monkeypatch):
    package("onnxruntime", "onnxruntime")

    def unavailable(*_):
        raise frameworks.Unavailable

    monkeypatch.setattr(reference, "import_fault", unavailable)
    graph = detector(tmp_path)
    detector(tmp_path, gain=2)
    assert not nnc.verify(graph)


@pytest.mark.parametrize("first", [0, 1])
def test_cancellation_is_no_fault(tmp_path, first):
    text = "(float[64,64] x) => (float[64,8] y) { sums = MatMul(x, w)  y = Relu(sums) }"
    w, x = weights(64, 8), weights(64, 64, seed=1)
    x[first:] -= x[first:] @ w @ np.linalg.pinv(w)  # The sums of these rows are 0, up to rounding.
    report = nnc.verify(nnc.load(write_onnx(tmp_path / "m.onnx", text, w=w)), [x], target="scalar")
    assert report and report.comparisons[0].outputs[0].element_error > 0


def test_nothing_finite_is_a_failure(tmp_path):
    text = "(float[9] x) => (float[9] y, float[9] z) { a = Abs(x) z = Neg(a) y = Log(z) }"
    report = nnc.verify(nnc.load(write_onnx(tmp_path / "m.onnx", text)))
    assert not report and report.unchecked == ("y",) and report.fault is None


STEPS = {
    "floor": "taken = Floor(near)",
    "threshold": "below = Less(near, one)  taken = Cast<to = 1>(below)",
    "quantize": "stored = QuantizeLinear(near, two, zero)  taken = DequantizeLinear(stored, two, zero)",
}


@pytest.mark.parametrize("step", ["floor", *(pytest.param(each, marks=pytest.mark.slow) for each in list(STEPS)[1:])])
def test_a_rounding_that_flips_is_no_fault(tmp_path, step):
    report = nnc.verify(stepped(tmp_path, STEPS[step]), target="scalar")
    inside = report.comparisons[0]
    assert report and inside.scope == "same roundings" and inside.end_to_end["y"] > 0.1 > 1e-5 > inside.errors["y"]


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["again", "mixed"])
def test_a_fault_is_found_on_either_side_of_a_flip(tmp_path, monkeypatch, layer):
    break_kernel(monkeypatch, layer)
    report = nnc.verify(stepped(tmp_path, STEPS["floor"]), target="scalar")
    assert not report and (report.fault.stage, report.fault.layer) == ("generated code", layer)


@pytest.mark.slow
def test_a_small_fault_is_found_after_a_flip(tmp_path, monkeypatch):
    package("onnxruntime", "onnxruntime")
    graph = stepped(tmp_path, STEPS["floor"])
    stepped(tmp_path, STEPS["floor"], gain=1.01)
    report = nnc.verify(graph, target="scalar")
    assert not report and (report.fault.stage, report.fault.layer) == ("import", "y")


@pytest.mark.slow
def test_a_quantized_model_is_held_to_the_tolerance(tmp_path, monkeypatch):
    lower = Pipeline.lower

    def lower_with_wrong_gain(pipeline, part):
        part = part.copy()
        for node in [node for node in part.nodes if node.name == "y" and len(node.inputs) == 2]:
            node.inputs[1].data = node.inputs[1].data * np.float32(1.01)
        return lower(pipeline, part)

    monkeypatch.setattr(Pipeline, "lower", lower_with_wrong_gain)
    report = nnc.verify(stepped(tmp_path, STEPS["quantize"], gain=2), target="scalar")
    assert not report and report.fault.layer == "y"


def test_it_states_what_quantization_loses(digits):
    samples = list(np.random.default_rng(0).random((8, 1, 1, 8, 8), np.float32))
    beyond = [np.random.default_rng(1).standard_normal((1, 1, 8, 8), np.float32) * 9]
    report = nnc.verify(digits, beyond, target="scalar", quantize="int8", calibration=samples, max_error=0.2)
    calibration, given = report.losses
    assert (calibration.inputs, given.inputs) == ("calibration", "given")
    assert 0 < calibration.error <= calibration.max_error == 0.2 < given.error
