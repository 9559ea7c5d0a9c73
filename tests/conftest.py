import ctypes
import os
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.support.corpus import UNLISTED
from tests.support.devices import emulator, ssh_server
from tests.support.environment import NO_DATA, TEST_DATA, missing
from tests.support.opencl import pocl_settings
from tests.support.runtime import built_once
from tests.support.seeded import reseed
from tests.support.toy import build_toy

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.


def pytest_terminal_summary(terminalreporter):
    """A run that lacked something must not look complete."""
    skipped, say = terminalreporter.stats.get("skipped", []), terminalreporter.write_line
    files = defaultdict(Counter)
    for report in skipped:
        files[report.longrepr[2].removeprefix("Skipped: ")][report.nodeid.partition("::")[0]] += 1
    if files:
        terminalreporter.section("skipped", yellow=True)
    for reason, counts in sorted(files.items()):
        say(f"{counts.total()} skipped: {reason}")
        say("".join(f"    {count:4} in {file}\n" for file, count in sorted(counts.items())))
    if unlisted := sorted({report.nodeid.partition("[")[0] for report in skipped if UNLISTED in report.nodeid}):
        say("These run once for each case in the data, so each skip stands for many tests:")
        say("".join(f"    {test}\n" for test in unlisted))
    if any(reason.startswith(NO_DATA) for reason in files):
        say(f"The test data was looked for in {TEST_DATA}. Set NNC_TEST_DATA to its folder.")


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


@pytest.fixture(scope="session")
def shared_toy(tmp_path_factory):
    return build_toy(tmp_path_factory.mktemp("shared") / 'a café; "$x" #1\\' / "out")


@pytest.fixture(scope="session")
def static_toys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    one = build_toy(folder / "one", name="one", emit="static", profiling=True)
    two = build_toy(folder / "two", seed=1, name="two", emit="static", weights_mode="file", target="scalar")
    return one, two


@pytest.fixture(scope="session")
def xu4_toy(tmp_path_factory):
    emulator("odroid-xu4")
    folder = tmp_path_factory.mktemp("xu4") / "a café, $x"
    return build_toy(folder, target="odroid-xu4", weights_mode="file", profiling=True)
