"""`verify`, the self-test and quantization on models with sizes."""

import numpy as np
import pytest

import nnc
from nnc.ir import Graph, placeholder
from nnc.samples import safe_inputs, varied_inputs
from nnc.sensitivity import Reach, cut, interpret, jumps
from nnc.size_series import series_to_check
from nnc.verification import verifier
from tests.support.environment import package
from tests.support.faults import break_kernel, break_pass
from tests.support.models import write_onnx
from tests.support.native import WARNINGS, run
from tests.support.sized_models import convnet, decoder, decoder_options, detector

SIDES = {"batch": (1, 2), "height": (4, 24, 2), "width": (4, 24)}


def named(series):
    return [[{size.name: n for size, n in sizes.items()} for sizes in each] for each in series]


def test_checks_take_the_most_then_the_least_then_sizes_between(tmp_path):
    (most,), (least,), *others = named(series_to_check(nnc.load(convnet(tmp_path), sizes=SIDES), seed=0))
    assert list(most.values()) == [2, 24, 24] and list(least.values()) == [1, 4, 4]
    assert others and all(at["height"] in range(6, 24, 2) and 4 < at["width"] < 24 for (at,) in others)


def test_checks_fill_a_cache_exactly_and_never_overflow_it(tmp_path):
    graph = nnc.load(decoder(tmp_path), **decoder_options(seq=(1, 4), past=(0, 9)))
    series = series_to_check(graph, seed=0)
    assert [(at["past"], at["seq"]) for at in named(series)[0]] == [(0, 4), (4, 4), (8, 1), (9, 4)]
    for each in series:
        outputs = interpret(graph, [varied_inputs(graph, 0, sizes) for sizes in each])
        assert [y.shape[1] for (y,) in outputs] == [at["seq"] for at in named([each])[0]]


def test_drawn_masks_and_lengths_fit_the_size():
    size = nnc.ir.Size("n", 1, 9)
    inputs = [placeholder("mask", (50, size.extent), np.int64), placeholder("input_lengths", (1,), np.int64)]
    graph = Graph(inputs, {x.name: x for x in inputs})
    mask, lengths = varied_inputs(graph, 0, {size: 6})
    assert mask[:, 0].all() and not mask.all() and (np.diff(mask) <= 0).all() and lengths.tolist() == [6]
    assert safe_inputs(graph.inputs, 0, {size: 6})[0].all()


def test_twins_follow_lengths_that_the_data_decides(tmp_path):
    graph = nnc.load(detector(tmp_path), sizes={"n": (1, 300)})
    runs = [varied_inputs(graph, 0)]
    ((rows,),) = interpret(graph, runs)
    assert jumps(graph) and 0 < len(rows) < 300
    assert 0 < Reach(graph, runs).after(1)[0].max() < 0.01
    assert np.isinf(Reach(graph, runs, 0.5, may_jump=True).after(1)[0]).all()
    part = cut(graph, [graph.results[0][1]], graph.outputs)
    np.testing.assert_array_equal(interpret(part, [[*runs[0], rows + 1]])[0][0], rows + 1)
    with pytest.raises(nnc.Error, match="the data gives it the shape"):
        interpret(part, [[*runs[0], rows[1:]]])


@pytest.mark.parametrize("last_position", [["logits"], pytest.param([], marks=pytest.mark.slow)])
def test_a_cache_is_verified_against_the_framework(tmp_path, last_position):
    package("onnxruntime", "onnxruntime")
    report = nnc.verify(nnc.load(decoder(tmp_path), **decoder_options(), last_position=last_position), target="scalar")
    assert report.passed and len(report.comparisons) == 2, report
    assert report.sizes[0] == {"seq": 4, "past": 9} and len(report.sizes) == 4


@pytest.mark.slow
def test_given_inputs_run_as_often_as_they_fit_the_cache(tmp_path):
    report = nnc.verify(nnc.load(decoder(tmp_path), **decoder_options()), [np.int64([[3, 5]]), np.int64([[1, 1]])])
    assert report.passed and report.sizes == ({"seq": 2, "past": 0},)


@pytest.mark.slow
def test_an_empty_result_passes_with_a_note(tmp_path):
    report = nnc.verify(nnc.load(detector(tmp_path), sizes={"n": (1, 40)}), [np.zeros((5, 6), np.float32)])
    assert report.passed and any("'rows' is empty" in note for note in report.notes)


@pytest.mark.slow
def test_a_fault_at_one_size_fails_the_check(tmp_path, monkeypatch):
    compiled_runs = verifier.compiled_runs

    def wrong_at_the_least(*arguments):
        found = compiled_runs(*arguments)
        found.series[1][-1][0] += 1
        return found

    monkeypatch.setattr(verifier, "compiled_runs", wrong_at_the_least)
    report = nnc.verify(nnc.load(convnet(tmp_path), sizes=SIDES))
    assert not report.passed and report.sizes[-1] == {"batch": 1, "height": 4, "width": 4}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "layer"), [(detector, "rows"), (decoder, "k")])
def test_the_faulty_layer_is_found(tmp_path, monkeypatch, model, layer):
    break_kernel(monkeypatch, layer)
    options = decoder_options() if model is decoder else {"sizes": {"n": (1, 40)}}
    report = nnc.verify(nnc.load(model(tmp_path), **options), target="scalar")
    assert not report.passed and (report.fault.stage, report.fault.layer) == ("generated code", layer)


@pytest.mark.slow
def test_random_numbers_are_not_compared_with_the_frameworks(tmp_path):
    package("onnxruntime", "onnxruntime")
    text = "(float[1, n] x, float[1] scale) => (y) { r = RandomNormalLike(x)  s = Mul(r, scale)  y = Add(x, s) }"
    graph, x = nnc.load(write_onnx(tmp_path / "m.onnx", text), sizes={"n": (1, 9)}), np.ones((1, 5), np.float32)
    noisy, quiet = (nnc.verify(graph, [x, np.float32([scale])]) for scale in (1, 0))
    assert noisy.passed and len(noisy.comparisons) == 1 and any("other random numbers" in x for x in noisy.notes)
    assert quiet.passed and len(quiet.comparisons) == 2


@pytest.mark.parametrize("model", [detector, pytest.param(decoder, marks=pytest.mark.slow)])
def test_the_self_test_runs_at_several_sizes(tmp_path, monkeypatch, model):
    monkeypatch.setenv("CFLAGS", " ".join(WARNINGS))
    path = model(tmp_path)
    graph = nnc.load(path, **decoder_options() if model is decoder else {"sizes": {"n": (1, 40)}})
    printed = run(nnc.compile(graph, tmp_path / "out", target="scalar", self_test=True).example_program, "--self-test")
    assert "self-test passed" in printed and sum(line.startswith("at ") for line in printed.splitlines()) == 4


@pytest.mark.slow
def test_the_self_test_catches_a_wrong_length(tmp_path, monkeypatch):
    break_pass(monkeypatch, "legalize", "good")
    graph = nnc.load(detector(tmp_path), sizes={"n": (1, 400)})
    artifact = nnc.compile(graph, tmp_path / "out", target="scalar", self_test=True)
    assert "rows: axis 0 has" in run(artifact.example_program, "--self-test", status=1)


def test_samples_of_different_shapes_calibrate(tmp_path):
    graph, random = nnc.load(convnet(tmp_path), sizes=SIDES), np.random.default_rng(0)
    shapes = (3, 8, 11), (2, 3, 24, 5), (6, 3, 4, 24), (3, 1, 3, 10, 10)
    quantized = nnc.quantize(graph, [random.random(shape, np.float32) for shape in shapes])
    assert quantized.samples == 1 + 1 + 3 + 3 and quantized.graph.sizes == graph.sizes
    x = [random.random((1, 3, 14, 17), np.float32)]
    (exact,), (rounded,) = (nnc.Interpreter(each).run(x) for each in (graph, quantized.graph))
    assert 0 < np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)


def test_each_sample_starts_on_an_empty_cache(tmp_path):
    graph = nnc.load(decoder(tmp_path), **decoder_options())
    samples = [[np.arange(k, k + 1 + k % 4)[None], np.ones((1, 1 + k % 4), int)] for k in range(16)]
    assert 0 < nnc.quantize(graph, samples).outputs["logits"] < 0.05


def test_quantization_keeps_lengths_that_the_data_decides(tmp_path):
    graph, random = nnc.load(detector(tmp_path), sizes={"n": (1, 40)}), np.random.default_rng(1)
    samples = [np.zeros((3, 6), np.float32), *(random.standard_normal((n, 6), np.float32) for n in (9, 40, 17))]
    quantized = nnc.quantize(graph, samples, max_error=10)
    assert [nnc.Interpreter(quantized.graph).run([x])[0].size > 0 for x in samples] == [False, True, True, True]
