"""The quick mode with free sizes, and proof that its checks can fail."""

from dataclasses import replace

import pytest

from nnc import ops
from nnc.ir import Graph, most
from nnc.passes import pipeline
from tests.random_graphs.batches import sized_options_for
from tests.random_graphs.cases import draw_case
from tests.random_graphs.checks import Options
from tests.random_graphs.sized_checks import SizedChecker
from tests.random_graphs.test_random_graphs import assert_none
from tests.support.environment import tool


@pytest.fixture(scope="module")
def cases():
    tool("clang++", "clang")
    return [draw_case(seed, is_sized=True) for seed in range(7, 19)]


def test_every_run_agrees_with_the_file_at_its_fixed_shapes(cases, tmp_path):
    checker = SizedChecker(options := sized_options_for(0))
    assert_none(checker.failures(cases), options, tmp_path)
    assert len(checker.refusals) <= 1
    tried = set(checker.features)
    assert {"batch", "length", "height", "width", "a step", "an empty run", "counts", "state"} <= tried


@pytest.mark.slow
@pytest.mark.parametrize("choice", [{"build": "sanitized", "compiler": "g++"}, {"backend": "opencl"}])
def test_under_the_sanitizers_and_beside_the_gpu(choice, pocl, tmp_path):
    checker = SizedChecker(options := replace(sized_options_for(0), **choice))
    assert_none(checker.failures([draw_case(seed, is_sized=True) for seed in range(20, 50)]), options, tmp_path)
    assert len(checker.refusals) <= 3


def test_a_pass_that_is_right_only_at_the_largest_sizes_is_caught(cases, monkeypatch):
    def assume_the_most(graph):
        results = {name: ops.Add(y, most(y.size) - y.size) if y.dtype.kind == "f" else y for name, y in graph.results}
        return Graph(graph.inputs, results, None, graph.state, graph.counts)

    monkeypatch.setattr(pipeline, "_LOWERING", [("planted", assume_the_most), *pipeline._LOWERING])
    failure = next(filter(None, map(SizedChecker(Options("scalar")).failure_before_code, cases)))
    assert failure.stage == "pass planted"
    assert failure.problem.startswith(("in run 1", "in run 2", "in run 3"))
