"""The examples that need a model from the hub, built by their guides' own commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.language.exports import Exports
from benchmarks.nets import DEFAULT_FOLDER
from tests.support.environment import ROOT
from tests.support.manual import blocks_of

STRICT_C = [
    "-std=c99",
    "-O1",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]


def exports():
    """In the benchmark's cache. The exporters pin their own versions of other packages, so CI does not have them."""
    pytest.importorskip("optimum", reason="pip install -e '.[language]'")
    return Exports(DEFAULT_FOLDER)


def furnished(folder, example, models):
    """`folder`, with the example's sources and links to its exported models."""
    for source in (ROOT / "examples" / example).glob("*.*"):
        shutil.copy(source, folder)
    for name, target in models.items():
        (folder / name).symlink_to(target)
    return folder


def follow(guide, words, folder):
    """Runs the one block of the guide that has these words, and returns what it prints."""
    (block,) = (block for block in blocks_of(f"docs/guides/{guide}") if words in block.text)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", block.text]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
