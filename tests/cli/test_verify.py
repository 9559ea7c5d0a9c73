"""What `nnc verify` says of each figure."""

import json
import re

import numpy as np
import pytest

from tests.support.models import DIGITS, write_onnx
from tests.verification.models import stepped


def test_nothing_finite_asks_for_inputs(cli, tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "(float[9] x) => (float[9] y) { a = Abs(x) z = Neg(a) y = Log(z) }")
    result = cli("verify", model, "--target", "scalar", status=1)
    assert "no finite value in 'y'" in result.err and "--input" in result.err and "matches" not in result.out


@pytest.mark.slow
def test_a_figure_says_what_it_compares(cli, tmp_path):
    stepped(tmp_path, "taken = Floor(near)")
    out = cli("verify", tmp_path / "m.onnx", "--target", "scalar").out
    assert re.search(r"interpreter +same roundings +y .* ok", out)
    assert re.search(r"End to end, which is not judged, the code differs in 'y' by \d", out)


@pytest.mark.slow
def test_the_loss_of_quantization(cli, tmp_path):
    np.save(tmp_path / "samples.npy", np.random.default_rng(0).random((8, 1, 8, 8), np.float32))
    command = "verify", DIGITS / "digits.onnx", "--quantize", "int8", "--calibration", tmp_path / "samples.npy"
    out = cli(*command, "--max-error", "20%").out
    assert re.search(r"int8 moves 'probabilities'.* from the float model .* within the budget of 20%", out)
    (loss,) = json.loads(cli(*command, "--json").out)["losses"]
    assert 0 < loss["error"] <= loss["max_error"] == 0.1
