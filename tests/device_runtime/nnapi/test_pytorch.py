"""PyTorch's NNAPI backend is a real client. It finds the library on the loader's path, so it gets its own process."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_mobilenet_matches_pytorch(device_runtime):
    if not (find_spec("torch") and find_spec("torch.backends._nnapi")):
        pytest.skip("needs a PyTorch that has the NNAPI backend: pip install torch==2.13.0")
    environment = os.environ | {"LD_LIBRARY_PATH": str(device_runtime)}
    errors = json.loads(
        subprocess.check_output([sys.executable, Path(__file__).with_name("pytorch_client.py")], env=environment)
    )
    assert errors.keys() == {"nchw", "nhwc", "quantized"}
    assert max(errors["nchw"], errors["nhwc"]) < 1e-5
    assert errors["quantized"] <= 1
