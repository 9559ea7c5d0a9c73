import numpy as np
import pytest

import nnc
from nnc.api import OPTIMISATIONS, Pipeline
from tests.support.models import DIGITS, write_onnx


@pytest.fixture
def graph():
    return nnc.load(str(DIGITS / "digits.onnx"))


def test_from_a_file_to_a_session(graph, tmp_path):
    nnc.compile(graph, str(tmp_path), name="digits")
    image = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    with nnc.Artifact.open(tmp_path).session(threads=2) as session:
        np.testing.assert_allclose(session.run({"image": image}), nnc.Interpreter(graph).run([image]), atol=1e-5)


def test_a_lone_name_is_not_split_into_letters():
    assert [output.name for output in nnc.load(DIGITS / "digits.onnx", outputs="dense").outputs] == ["dense"]
    assert Pipeline.of(disable="winograd").disabled == {"winograd"}


def test_optimize_none_disables_everything(graph):
    plain = Pipeline.of(optimize="none")
    assert plain.disabled == set(OPTIMISATIONS)
    assert len(plain.lower(graph).calls) > len(Pipeline.of().lower(graph).calls)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "arch64"}, "did you mean 'aarch64'"),
        ({"backend": "hetero"}, "needs a profile"),
        ({"backend": "tpu"}, "cpu"),
        ({"emit": "statik"}, "did you mean 'static'"),
        ({"optimize": "fast"}, "none, speed, size, memory"),
        ({"disable": ["winogard"]}, "did you mean 'winograd'"),
        ({"weights_mode": "embed"}, "did you mean 'embedded'"),
    ],
)
def test_unknown_options_write_nothing(graph, tmp_path, options, message):
    with pytest.raises(nnc.Error, match=message):
        nnc.compile(graph, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_a_model_too_large_for_32_bits_is_refused(tmp_path):
    graph = nnc.load(write_onnx(tmp_path / "m.onnx", "(float[20000,20000] x) => (float[20000,20000] y) { y = Neg(x) }"))
    with pytest.raises(nnc.Error, match="too many for the 32-bit"):
        nnc.compile(graph, tmp_path / "out", target="odroid-xu4", emit="source", self_test=False)


def test_a_path_is_not_a_graph(tmp_path):
    with pytest.raises(nnc.Error, match=r"nnc\.load"):
        nnc.compile(DIGITS / "digits.onnx", tmp_path)
