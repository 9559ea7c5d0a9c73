import os
from types import SimpleNamespace

import numpy as np
import pytest

import nnc
from nnc.cli import main
from tests.support.models import DIGITS, write_onnx


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("NNC_")]:
        monkeypatch.delenv(variable)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert exit.value.code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture(scope="session")
def digits_artifact(tmp_path_factory):
    return nnc.compile(nnc.load(DIGITS / "digits.onnx"), tmp_path_factory.mktemp("digits"), name="digits").path


@pytest.fixture
def subtract(tmp_path):
    """difference = a - b, with a.npy and b.npy beside it."""
    np.save(tmp_path / "a.npy", np.float32([[5, 7]]))
    np.save(tmp_path / "b.npy", np.float32([[1, 2]]))
    text = "(float[N,2] a, float[N,2] b) => (float[N,2] difference) { difference = Sub(a, b) }"
    return write_onnx(tmp_path / "subtract.onnx", text)
