import ctypes
import os
from pathlib import Path

import pytest

from tests.support.devices import ssh_server
from tests.support.environment import missing
from tests.support.opencl import pocl_settings
from tests.support.runtime import built_once
from tests.support.seeded import reseed

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.


@pytest.fixture(autouse=True)
def _same_random_numbers():
    reseed()


@pytest.fixture(scope="session")
def device_runtime(tmp_path_factory):
    """The folder of libnnfw.so and libneuralnetworks.so."""
    return built_once(tmp_path_factory)


@pytest.fixture(scope="session")
def nnfw(device_runtime):
    return ctypes.CDLL(str(device_runtime / "libnnfw.so"))


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with ssh_server(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def board(sshd, monkeypatch):
    """This machine, as a device that nnc may log in to."""
    monkeypatch.setenv("NNC_SSH", sshd.client)
    return sshd


@pytest.fixture
def pocl(tmp_path_factory, monkeypatch):
    """OpenCL on this machine's processor, unless NNC_TEST_OPENCL_DEVICE names a real GPU."""
    if not os.environ.get("NNC_TEST_OPENCL_DEVICE") and not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        missing("PoCL", "apt-get install pocl-opencl-icd")
    for name, value in pocl_settings(tmp_path_factory.getbasetemp()).items():
        monkeypatch.setenv(name, value)
