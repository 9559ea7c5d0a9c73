"""Packages of models with run-time sizes, tied state, or lengths that the data decides."""

import numpy as np
import pytest

import nnc
from nnc.errors import Unsupported
from nnc.package.circle import write_circle
from tests.support.onnx_models import parse


def load(text, folder, **options):
    (path := folder / "m.onnx").write_bytes(parse(text).SerializeToString())
    return nnc.load(path, **options)


@pytest.mark.parametrize(
    ("text", "options", "problem", "hint"),
    [
        ("g (float[n] x) => (y) { y = Neg(x) }", {"sizes": {"n": (1, 9)}}, "n can vary", "--size n=9"),
        (
            "g (float[1] x, float[n] past) => (y, all) { all = Concat<axis = 0>(past, x) y = ReduceSum(all) }",
            {"sizes": {"n": (0, 9)}, "state": {"past": "all"}},
            "n can vary",
            "leave out --state",
        ),
        ("g (float[4] x) => (y) { y = NonZero(x) }", {}, "the data sizes 'y'", "nnc compile"),
    ],
)
@pytest.mark.parametrize("artifacts", [[], ["host"]])
def test_ports_that_vary_are_refused(text, options, problem, hint, artifacts, tmp_path):
    with pytest.raises(Unsupported, match=problem) as refusal:
        nnc.write_package(load(text, tmp_path, **options), tmp_path / "package", artifacts=artifacts)
    assert hint in refusal.value.hint and not (tmp_path / "package").exists()


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [("a = NonZero(x) y = ReduceSum(a)", "the data decides its length"), ("y = RandomNormalLike(x)", "Random")],
)
def test_what_circle_lacks_needs_an_artifact(nodes, problem, tmp_path):
    graph = load(f"g (float[4] x) => (y) {{ {nodes} }}", tmp_path)
    with pytest.raises(Unsupported, match=problem) as refusal:
        nnc.write_package(graph, tmp_path / "package")
    assert "--artifact" in refusal.value.hint
    assert b"OnlyInCompiledArtifacts" in write_circle(graph, is_compiled_too=True).content


def test_tied_state_of_a_fixed_size_is_kept(tmp_path):
    text = "g (float[2] x, float[2] old) => (y, new) { new = Add(old, x) y = Neg(new) }"
    package = nnc.write_package(load(text, tmp_path, state={"old": "new"}), tmp_path / "package")
    interpreter, x = nnc.Interpreter(nnc.load(package)), np.float32([1, 2])
    assert [interpreter.run([x])[0].tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
