"""The device runtime's libraries, for tests."""

import fcntl
import os
from pathlib import Path

import nnc


def built_once(tmp_path_factory):
    """The folder that NNC_TEST_RUNTIME names, or else one build for all of pytest's workers."""
    if given := os.environ.get("NNC_TEST_RUNTIME"):
        return Path(given).absolute()
    own = tmp_path_factory.getbasetemp()
    common = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with (common / "runtime.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return common / "runtime" if (common / "runtime").exists() else nnc.build_runtime(common / "runtime")
