import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.ir import Graph, placeholder
from nnc.ops import Window
from nnc.quantization import search

RANDOM = np.random.default_rng(0)


def dense(x, weights, name):
    return ops.Conv(Window.of(()))(x, np.float32(weights), np.zeros(len(weights), np.float32), name=name)


def mixing(x, name, width=16):
    return dense(x, np.linalg.qr(RANDOM.standard_normal((16, 16)))[0][:width], name)


def column_errors(graph, quantized, samples):
    exact, rounded = (np.array([nnc.Interpreter(g).run([x])[0] for x in samples]) for g in (graph, quantized))
    return np.sqrt(np.square(rounded - exact).sum(axis=(0, 1)) / np.square(exact).sum(axis=(0, 1)))


def two_units():
    """A layer in the middle reads millimetres beside metres, and only the small last column needs the metres."""
    x = y = placeholder("x", (1, 16))
    for k in range(3):
        y = mixing(y, f"before{k}")
    y = dense(y, np.diag([1000] * 15 + [1]), "spread")
    y = dense(y, np.diag([1e-3] * 15 + [1]), "victim")
    return Graph([x], {"y": dense(y, np.diag([1000] * 15 + [1])[-4:], "last")})


@pytest.mark.parametrize("products", [search._PRODUCTS, 1], ids=["all samples", "few samples"])
def test_only_the_layer_at_fault_stays_in_float(products, monkeypatch, caplog):
    monkeypatch.setattr(search, "_PRODUCTS", products)
    graph, (calibration, fresh) = two_units(), RANDOM.standard_normal((2, 100, 1, 16))
    whole = nnc.quantize(graph, calibration, max_error=2)
    assert whole.outputs["y"] > 0.9 and whole.worst_parts["y"] == "[:, 3]" and not whole.kept_in_float
    assert max(layer.own for layer in whole.layers if layer.name != "victim") < 0.05

    quantized = nnc.quantize(graph, calibration)
    assert quantized.kept_in_float == quantized.float_layers == ("victim",) and "'victim'" in caplog.text
    assert quantized.outputs["y"] == pytest.approx(column_errors(graph, quantized.graph, calibration).max(), rel=1e-3)
    assert column_errors(graph, quantized.graph, fresh).max() < 0.1


def test_a_smaller_budget_keeps_more_layers():
    x = y = placeholder("x", (1, 16))
    for k in range(12):
        y = mixing(y, f"layer{k}")
    graph, samples = Graph([x], {"y": y}), RANDOM.standard_normal((40, 1, 16))
    loose, tight = (nnc.quantize(graph, samples, max_error=budget) for budget in (0.1, 0.02))
    assert not loose.kept_in_float and 0 < len(tight.kept_in_float) < 11
    assert tight.outputs["y"] < 0.02 < loose.outputs["y"]


def test_a_model_with_nothing_to_gain_is_refused(tmp_path):
    x = placeholder("x", (1, 16))
    graph = Graph([x], {"y": mixing(dense(x, np.diag([1e-5] + [1] * 15), "first"), "small", width=1)})
    samples = RANDOM.standard_normal((40, 1, 16)) * ([1e5] + [1] * 15)
    with pytest.raises(nnc.Error, match=r"changes 'y' by \d\d.* nothing is gained"):
        nnc.compile(graph, tmp_path / "out", quantize="int8", calibration=samples)
    assert not (tmp_path / "out").exists()


def test_the_manifest_records_the_error(tmp_path):
    graph, samples = two_units(), RANDOM.standard_normal((20, 1, 16))
    quantized = nnc.quantize(graph, samples, max_error=0.2)
    nnc.compile(quantized.graph, tmp_path / "a", emit="source")
    nnc.compile(graph, tmp_path / "b", emit="source", quantize="int8", calibration=samples, max_error=0.2)
    for folder in "ab":
        assert nnc.Artifact.open(tmp_path / folder).manifest["details"]["quantization"] == {
            "type": "int8",
            "samples": 20,
            "max_error": 0.2,
            "errors": quantized.outputs,
            "worst_parts": quantized.worst_parts,
            "kept_in_float": ["victim"],
        }
