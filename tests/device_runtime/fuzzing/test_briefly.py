import subprocess
import sys

import pytest

from tests.support.environment import ROOT, tool


@pytest.mark.slow
def test_a_few_seconds_find_nothing(tmp_path):
    tool("clang++", "clang libclang-rt-dev")
    command = [sys.executable, "-m", "tests.device_runtime.fuzzing", "--seconds=5", f"--folder={tmp_path}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "DONE" in done.stderr, done.stdout[-2000:] + done.stderr[-6000:]
