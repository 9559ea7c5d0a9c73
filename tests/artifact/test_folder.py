"""What building does to the folder, above all when it goes wrong."""

import json
import os
import signal
from pathlib import Path

import pytest

from nnc import Artifact, Error
from nnc.artifact.folder import WORKSPACE
from tests.support.toy import build_toy


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_manifest_lists_exactly_what_was_written(shared_toy):
    assert sorted(name for name, data in contents(shared_toy.path).items() if data) == shared_toy.manifest["files"]
    assert not (shared_toy.path / WORKSPACE).exists()


def test_the_same_input_gives_the_same_bytes(tmp_path):
    first, second = (build_toy(tmp_path / name, emit="source", details={"flops": 3}) for name in "ab")
    assert contents(first.path) == contents(second.path)
    assert first.manifest["details"] == {"flops": 3}


def test_only_the_previous_artifact_is_replaced(tmp_path):
    build_toy(tmp_path, name="old", emit="source")
    (tmp_path / WORKSPACE / "new").mkdir(parents=True)  # As a killed compilation leaves it.
    for mine in ("notes.txt", "runtime/mine.h"):
        (tmp_path / mine).write_text("mine")
    files = build_toy(tmp_path, name="new", emit="source").manifest["files"]
    assert {name for name, data in contents(tmp_path).items() if data} == {*files, "notes.txt", "runtime/mine.h"}


@pytest.mark.parametrize("file", ["CMakeLists.txt", "toy.h", "libtoy.so", "manifest.json"])
def test_a_file_of_the_user_is_never_overwritten(tmp_path, file):
    (tmp_path / file).write_text("{}")
    with pytest.raises(Error, match=file):
        build_toy(tmp_path)
    assert contents(tmp_path) == {file: b"{}"}


def test_a_file_in_place_of_a_folder_is_an_error(tmp_path):
    (tmp_path / "runtime").write_text("mine")
    for folder in (tmp_path, tmp_path / "runtime"):
        with pytest.raises(Error, match="cannot write to"):
            build_toy(folder, emit="source")
    assert contents(tmp_path) == {"runtime": b"mine"}


def test_a_failed_build_leaves_everything_as_it_was(tmp_path, monkeypatch):
    build_toy(tmp_path, emit="source")
    before = contents(tmp_path)
    monkeypatch.setenv("CXXFLAGS", "-include absent.h")
    for folder in (tmp_path, tmp_path / "new" / "folder"):
        with pytest.raises(Error, match=r"(?s)did not build.*absent\.h"):
            build_toy(folder, seed=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("moves_before_interrupt", [0, 5, 25])
def test_an_interrupt_while_files_move_is_undone(tmp_path, monkeypatch, moves_before_interrupt):
    build_toy(tmp_path, emit="source")
    before, moves, replace = contents(tmp_path), iter(range(1000)), Path.replace

    def interrupted(source, destination):
        if next(moves) == moves_before_interrupt:
            raise KeyboardInterrupt
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        build_toy(tmp_path, seed=1, name="other", emit="source")
    assert contents(tmp_path) == before


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    with pytest.raises(Error, match=r"'absent\+\+', which CXX names"):
        build_toy(tmp_path)
    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Error, match=r"no C\+\+ compiler"):
        build_toy(tmp_path)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"format": "other"}, "not written by nnc"),
        ({"files": ["../mine"]}, "inside the folder"),
        ({"files": ["/mine"]}, "inside the folder"),
        ({"inputs": [{}]}, "damaged"),
    ],
)
def test_a_bad_manifest_is_refused(shared_toy, tmp_path, change, problem):
    with pytest.raises(Error, match="not a compiled model"):
        Artifact.open(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps(shared_toy.manifest | change))
    with pytest.raises(Error, match=problem):
        Artifact.open(tmp_path)


def test_an_interrupted_build_stops_the_compiler_and_leaves_nothing(tmp_path, monkeypatch):
    folder, compiler, stopped = tmp_path / "out", tmp_path / "interrupting-c++", tmp_path / "stopped"
    build_toy(folder, emit="source")
    before = contents(folder)
    compiler.write_text(f"""#!/bin/sh
        case "$*" in *toy_network.cpp) ;; *) exec c++ "$@";; esac
        trap 'touch "{stopped}"; exit 1' TERM
        kill -INT {os.getpid()}
        sleep 60 & wait
    """)
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts by ignoring it.
    try:
        with pytest.raises(KeyboardInterrupt):
            build_toy(folder, seed=1)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert stopped.exists()
    assert contents(folder) == before
