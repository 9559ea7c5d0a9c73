"""What tests need from the machine: tools, optional packages and the test data."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TEST_DATA = Path(os.environ.get("NNC_TEST_DATA", ROOT.parent / "shared"))
NO_DATA = "the test data lacks"


def missing(what, remedy):
    """Skip, except under CI, whose script is meant to have installed everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: {remedy}")


def tool(name, debian_package):
    return shutil.which(name) or missing(name, f"apt-get install {debian_package}")


def package(module, distribution):
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        missing(module, f"pip install {distribution}")
    return importlib.import_module(module)


def shared(relative):
    path = TEST_DATA / relative
    if not path.exists():
        pytest.skip(f"{NO_DATA} {Path(relative).parts[0]}/")
    return path
