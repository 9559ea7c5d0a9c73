import json
import subprocess
import sys

import pytest

from tests.support.faults import break_pass
from tests.support.models import DIGITS

CHATTY_PLUGIN = """
import ctypes, os
print("from Python")
ctypes.CDLL(None).puts(b"from C")
os.system("echo from a child")
import nnc
unused = nnc.CustomOperator("Unused", infer=lambda x: (x.shape, x.dtype), evaluate=lambda x: x, source="unused.c")
"""


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "command", ["inspect", *(pytest.param(each, marks=pytest.mark.slow) for each in ("verify", "bench", "profile"))]
)
def test_nothing_else_reaches_standard_output(command, subtract, tmp_path):
    (tmp_path / "chatty.py").write_text(CHATTY_PLUGIN)
    (tmp_path / "unused.c").write_text("const char* Unused(const void* call) { return 0; }")
    arguments = [sys.executable, "-m", "nnc", command, subtract, "--plugin", tmp_path / "chatty.py", "--json", "-v"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert strict(done.stdout)["version"] == 1
    assert all(words in done.stderr for words in ("from Python", "from C", "from a child", "note: input"))


def test_an_error_prints_no_json(cli):
    assert not cli("inspect", "absent.onnx", "--json", status=1).out


@pytest.mark.slow
def test_a_mismatch_is_json_too(cli, monkeypatch):
    break_pass(monkeypatch, "fold-padding", "conv2")
    report = strict(cli("verify", DIGITS / "digits.onnx", "--json", status=1).out)
    assert not report["passed"] and report["fault"]["layer"] == "conv2"
