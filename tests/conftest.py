import os

import pytest

from tests.support.devices import ssh_server

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with ssh_server(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def board(sshd, monkeypatch):
    """This machine, as a device that nnc may log in to."""
    monkeypatch.setenv("NNC_SSH", sshd.client)
    return sshd
