"""What building does to the folder, above all when it goes wrong."""

import errno
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from nnc import Artifact, Error
from nnc.build.switch import WORKSPACE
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


@pytest.mark.parametrize(
    ("complaint", "message"),
    [
        ("No space left on device", r"has no room.*TMPDIR"),
        ("Killed signal terminated program cc1plus", "hint: the compiler seems to have run out of memory"),
        ("ccache: error: Read-only file system", "hint: let the compiler use"),
    ],
)
def test_a_fault_of_the_machine_is_not_blamed_on_the_compiler(tmp_path, monkeypatch, complaint, message):
    compiler = tmp_path / "failing-c++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *toy*.cpp) echo "{complaint}"; exit 1;; esac\nexec c++ "$@"')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(Error, match=f"(?s){message}"):
        build_toy(tmp_path / "out")


def refuse_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    monkeypatch.setattr(Path, "hardlink_to", refuse)


@pytest.mark.parametrize(
    ("moves_before_failure", "failure", "has_links"),
    [
        (0, KeyboardInterrupt(), True),
        (35, KeyboardInterrupt(), True),
        (35, OSError(errno.ENOSPC, "No space left on device"), True),
        (35, KeyboardInterrupt(), False),
    ],
)
def test_a_failure_while_files_move_is_undone(tmp_path, monkeypatch, moves_before_failure, failure, has_links):
    if not has_links:
        refuse_links(monkeypatch)
    build_toy(tmp_path, emit="source")
    before, moves, replace = contents(tmp_path), iter(range(1000)), Path.replace

    def interrupted(source, destination):
        if next(moves) == moves_before_failure:
            raise failure
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises((KeyboardInterrupt, Error)):
        build_toy(tmp_path, seed=1, name="other", emit="source")
    assert contents(tmp_path) == before
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(("has_symbolic_links", "refused"), [(False, "copyfile"), (True, "copystat")])
def test_a_plain_file_system_needs_no_more_than_it_has(tmp_path, monkeypatch, has_symbolic_links, refused):
    """A memory card may have no room for further copies, and a shared folder may refuse to set times and modes."""

    def refuse(source, destination, **options):
        if Path(destination).is_relative_to(tmp_path):
            raise OSError(errno.EPERM, "Operation not permitted")
        return allowed(source, destination, **options)

    allowed, symlink_to = getattr(shutil, refused), Path.symlink_to
    monkeypatch.setattr(shutil, refused, refuse)
    refuse_links(monkeypatch)
    if has_symbolic_links:
        monkeypatch.setattr(Path, "symlink_to", symlink_to)
    build_toy(tmp_path, emit="source")
    files = build_toy(tmp_path, seed=1, name="other", emit="source").manifest["files"]
    assert sorted(name for name, data in contents(tmp_path).items() if data) == files


def test_a_kill_at_any_point_leaves_one_whole_artifact(tmp_path, monkeypatch):
    """A kill runs no handler, so it leaves the folder just as it is before one of the calls that change it."""

    def files(folder):
        visible = (path for entry in folder.glob("[!.]*") for path in (entry, *entry.rglob("*")))
        return {path: path.read_bytes() for path in visible if path.is_file()}

    def watched(change):
        def call(*arguments, **options):
            if not options.get("dir_fd") and os.path.lexists(arguments[0]):
                seen.append(files(folder))
                stage = [(folder / file).is_symlink() for file in ("manifest.json", "toy.h")], seen[-1] == old
                if not (copy := tmp_path / str(stage)).exists():
                    killed.append(copy)
                    subprocess.run(["cp", "-a", folder, copy], check=True)
            return change(*arguments, **options)

        return call

    folder, seen, killed = tmp_path / "out", [], []
    build_toy(folder, emit="source")
    (folder / "notes.txt").write_text("mine")
    old = files(folder)
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        build_toy(folder, seed=1, name="other", emit="source")
    new = files(folder)
    assert {(state == old, state == new) for state in seen} == {(True, False), (False, True)}

    assert {Artifact.open(copy).name for copy in killed if (copy / "toy.h").is_symlink()} == {"toy", "other"}
    for copy in killed:
        build_toy(copy, seed=1, name="other", emit="source")
        assert contents(copy) == contents(folder)
        assert not any(path.is_symlink() for path in copy.rglob("*"))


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
