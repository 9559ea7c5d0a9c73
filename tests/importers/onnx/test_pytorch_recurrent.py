"""PyTorch's recurrent modules, through both of its exporters and the compiler, against PyTorch.

Neither exporter can write an LSTM with a projection.
"""

import numpy as np
import pytest

import nnc

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

FEATURES, UNITS = 10, 20
STACKED = {"num_layers": 2, "bidirectional": True}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def exported(torch, module, x, path, dynamo):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.onnx.export(module.eval(), (x,), path, dynamo=dynamo, verbose=False)
    return nnc.load(path)


def assert_compiled_matches(torch, module, graph, x, folder):
    with torch.no_grad():
        sequence, states = module(x)
    with nnc.compile(graph, folder).session() as session:
        results = session.run([x.numpy()])
    for got, want in zip(results, [sequence, *(states if isinstance(states, tuple) else [states])], strict=True):
        np.testing.assert_allclose(got, want.numpy(), rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("kind", "options", "dynamo"),
    [
        *((kind, STACKED, dynamo) for kind in ("LSTM", "GRU") for dynamo in (False, True)),
        ("LSTM", {"batch_first": True, "bias": False}, False),
        ("GRU", {"batch_first": True, **STACKED}, False),
        ("RNN", {"nonlinearity": "relu", **STACKED}, False),
    ],
)
def test_against_pytorch(kind, options, dynamo, torch, tmp_path):
    torch.manual_seed(0)
    module, x = getattr(torch.nn, kind)(FEATURES, UNITS, **options), torch.randn(5, 3, FEATURES)
    graph = exported(torch, module, x, tmp_path / "model.onnx", dynamo)
    assert_compiled_matches(torch, module, graph, x, tmp_path / "out")


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_thousand_steps_take_as_little_code_as_ten(kind, torch, tmp_path):
    torch.manual_seed(0)
    module, lines = getattr(torch.nn, kind)(FEATURES, UNITS, **STACKED), {}
    for steps in 10, 1000:
        x, folder = torch.randn(steps, 1, FEATURES), tmp_path / str(steps)
        assert_compiled_matches(torch, module, exported(torch, module, x, tmp_path / "model.onnx", False), x, folder)
        lines[steps] = len((folder / "model_network.cpp").read_text().splitlines())
    assert lines[1000] <= 1.05 * lines[10]
