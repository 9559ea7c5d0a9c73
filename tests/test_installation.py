"""nnc must work without its checkout. These tests install packages, so they need a package index."""

import subprocess
import sys

import pytest

from tests.support.devices import emulator
from tests.support.environment import ROOT, tool
from tests.support.models import DIGITS


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_compiles(origin, tmp_path):
    def run(*command):
        done = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "venv")
    pip, nnc = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/nnc"
    if origin == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        tool("git", "git")
        requirement = f"git+{ROOT.as_uri()}"
    run(pip, "install", "--no-compile", requirement)

    emulator("odroid-xu4")  # Skips without the cross compiler or QEMU.
    picture = ("--input", DIGITS / "seven.png", "--scale", "1/255", "--labels", DIGITS / "labels.txt")
    for target in "host", "odroid-xu4":
        run(nnc, "compile", DIGITS / "digits.onnx", "--target", target, "-o", target)
        assert run(nnc, "run", target, *picture, "--top-k", "1").split()[-1] == "seven"
