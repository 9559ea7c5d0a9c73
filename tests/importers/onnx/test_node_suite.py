"""ONNX's own operator tests: each case is right at its own tolerance or refused, and never wrong."""

from fnmatch import fnmatchcase
from functools import partial

import numpy as np
import onnx
import pytest

import nnc
from benchmarks import onnx_suite
from benchmarks.onnx_suite import all_cases, judge
from nnc.errors import Unsupported
from nnc.importers.onnx.parameters import parameter_inputs
from nnc.onnx_backend import as_computed, as_declared
from tests.support.compiled import merged
from tests.support.environment import package

# Of the 1,361 standard cases in onnx 1.24, and of its 867 others.
FEWEST_PASSES = 1313
FEWEST_OTHER_PASSES = 583

SHARDS = 24

# The cases that miss their own tolerance. None counts as a pass.
MISSES = {
    "rounded": (
        "test_dft_inverse*",  # The expected values hold rounding noise where the exact result is 0.
        "test_attention_4d_causal_fp16_expanded",  # They were rounded to float16 after every step.
        "test_logsoftmax_small_log_probability_*_expanded*",  # The model itself spells out log(1 + tiny), which is 0.
    ),
    "random": ("test_bernoulli*", "test_training_dropout*"),
    # It counts the overhang of ceil mode in the divisor, which ONNX Runtime does not.
    "disputed": ("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",),
}


def standard_cases():
    return [case for case in all_cases() if case.is_standard]


def load(case, folder):
    """The graph and its data, as `nnc.onnx_backend` divides the inputs."""
    onnx.save(case.model, folder / "model.onnx")
    feed = {info.name: array for info, array in zip(case.model.graph.input, case.inputs, strict=True)}
    feed |= {name: as_computed(array) for name, array in feed.items() if isinstance(array, np.ndarray)}
    constants = {name: feed.pop(name) for name in parameter_inputs(case.model)}
    shapes = {name: array.shape for name, array in feed.items() if isinstance(array, np.ndarray)}
    return nnc.load(folder / "model.onnx", input_shapes=shapes, constants=constants), list(feed.values())


def interpret(case, folder):
    graph, arrays = load(case, folder)
    return list(map(as_declared, nnc.Interpreter(graph).run(arrays), case.model.graph.output))


def count_passes(verdicts):
    package("onnxruntime", "onnxruntime")
    unexpected = {
        name: verdict
        for name, verdict in verdicts.items()
        if verdict.outcome not in ("passed", "refused")
        and not any(fnmatchcase(name, pattern) for pattern in MISSES.get(verdict.outcome, ()))
    }
    assert not unexpected
    return sum(verdict.outcome == "passed" for verdict in verdicts.values())


def assert_right_when_compiled(cases, folder):
    """All that import are compiled as one graph."""
    loaded = []
    for case in cases:
        try:
            loaded.append((case, *load(case, folder)))
        except Unsupported:
            continue
    with nnc.compile(merged([graph for _, graph, _ in loaded]), folder / "out").session() as session:
        outputs = iter(session.run([array for _, _, arrays in loaded for array in arrays]))
    results = {case.name: [next(outputs) for _ in graph.outputs] for case, graph, _ in loaded}
    verdicts = {case.name: judge(case, lambda case: results[case.name]) for case, _, _ in loaded}
    assert count_passes(verdicts) > 0.8 * len(cases)


def test_the_standard_cases_on_the_interpreter(tmp_path):
    verdicts = {case.name: judge(case, partial(interpret, folder=tmp_path)) for case in standard_cases()}
    assert count_passes(verdicts) >= FEWEST_PASSES


def test_a_sample_on_compiled_code(tmp_path):
    assert_right_when_compiled(standard_cases()[::60], tmp_path)


@pytest.mark.slow
def test_the_command_counts_each_outcome(monkeypatch, capsys):
    names = "test_relu", "test_image_decoder_decode_bmp_rgb"
    relu, decoder = (next(case for case in all_cases() if case.name == name) for name in names)
    assert judge(relu, lambda case: case.inputs).outcome == "wrong"
    cases = [relu, decoder, relu._replace(expected=relu.inputs), relu._replace(inputs=[])]
    monkeypatch.setattr(onnx_suite, "all_cases", lambda: cases)
    assert onnx_suite.main([]) == 1
    assert capsys.readouterr().out.endswith("1 passed, 1 refused, 0 rounded, 1 disputed, 0 random, 1 wrong\n")


@pytest.mark.slow
@pytest.mark.parametrize("shard", range(SHARDS))
def test_the_standard_cases_on_compiled_code(shard, tmp_path):
    assert_right_when_compiled(standard_cases()[shard::SHARDS], tmp_path)


@pytest.mark.slow
def test_the_other_cases_on_the_interpreter(tmp_path):
    verdicts = {c.name: judge(c, partial(interpret, folder=tmp_path)) for c in all_cases() if not c.is_standard}
    assert count_passes(verdicts) >= FEWEST_OTHER_PASSES
