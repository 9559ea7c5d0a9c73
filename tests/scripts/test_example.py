"""artifacts/example is committed for reading, so it must be what today's compiler writes."""

import sys

from tests.support.environment import ROOT, tool
from tests.support.native import run


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_example_is_current(tmp_path):
    (stale := tmp_path / "example" / "layers" / "stale.cpp").parent.mkdir(parents=True)
    stale.touch()
    settings = f"NNC={sys.executable} -m nnc", f"EXAMPLE={tmp_path / 'example'}", "--assume-old=.venv/.nnc"
    run(tool("make", "make"), "example", "VENV=.venv", *settings, cwd=ROOT)
    written, committed = contents(tmp_path / "example"), contents(ROOT / "artifacts" / "example")
    assert any(name.startswith("layers/") for name in written) and not stale.exists()
    differing = sorted(name for name in written | committed if written.get(name) != committed.get(name))
    assert not differing, "run `make example`"
