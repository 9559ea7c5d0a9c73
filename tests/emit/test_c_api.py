"""The libraries and the example program, as a C programmer meets them."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnc.targets import host_architecture
from tests.support.environment import ROOT, tool
from tests.support.native import WARNINGS, run
from tests.support.toy import assert_toy_outputs, build_toy, toy_inputs


def test_a_c99_program_links_two_static_libraries_and_checks_the_whole_api(static_toys, tmp_path):
    one, two = static_toys
    includes = [f"-I{folder}" for folder in (one.path, two.path, ROOT / "tests/support")]
    files = [Path(__file__).with_name("c_api_test.c"), one.library, two.library]
    run(
        tool("gcc", "gcc"),
        "-std=c99",
        "-pedantic",
        *WARNINGS,
        *includes,
        *files,
        "-lm",
        "-pthread",
        "-o",
        tmp_path / "test",
    )
    assert run(tmp_path / "test", two.path / "two_weights.bin") == ""


def test_only_prefixed_symbols_are_visible(shared_toy, static_toys):
    for artifact, table in ((shared_toy, "--dynamic"), (static_toys[0], "--extern-only")):
        symbols = re.findall(
            r"^\w+ \w (.*)", run(tool("nm", "binutils"), table, "--defined-only", artifact.library), re.M
        )
        assert f"{artifact.name}_run" in symbols
        assert [symbol for symbol in symbols if not symbol.startswith(f"{artifact.name}_")] == []


def test_only_the_c_library_is_needed(shared_toy):
    needed = re.findall(r"NEEDED.*\[(\w+)", run(tool("readelf", "binutils"), "-d", shared_toy.library))
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libpthread", "ld"}


def test_there_are_no_static_constructors(shared_toy):
    size = re.search(r"\.init_array +(\d+)", run(tool("size", "binutils"), "-A", shared_toy.library))
    assert not size or int(size[1]) <= 8  # The C runtime puts one entry in every library.


def test_there_is_no_clock_unless_profiling(static_toys):
    profiled, ordinary = (run(tool("nm", "binutils"), artifact.library) for artifact in static_toys)
    assert "clock_gettime" in profiled
    assert "clock_gettime" not in ordinary


def test_the_example_program_reads_and_writes_raw_files(shared_toy, tmp_path):
    moved = shutil.copytree(shared_toy.path, tmp_path / "moved")
    program, files = moved / shared_toy.example_program.name, [tmp_path / "x", tmp_path / "index"]
    for array, file in zip(toy_inputs(), files, strict=True):
        array.tofile(file)
    run(program, "-t", 2, "-r", 3, "-o", tmp_path / "out", *files)
    assert_toy_outputs(
        np.fromfile(tmp_path / f"out{k}.bin", port.dtype).reshape(port.shape)
        for k, port in enumerate(shared_toy.outputs)
    )
    assert "echo: 5\n" in run(program, *files)
    assert "echo: 0\n" in run(program)
    assert "takes exactly 2368 bytes" in run(program, *reversed(files), status=1)
    assert "has 2 input(s), not 1" in run(program, files[0], status=2)


def test_the_weights_file_is_found_beside_the_program(static_toys, tmp_path):
    assert "echo: 0" in run(static_toys[1].example_program, cwd=tmp_path)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda data: b"", "not an nnc weights file"),
        (lambda data: b"<html>" * 100, "not an nnc weights file"),
        (lambda data: data[:8] + b"\2" + data[9:], "another format version"),
        (lambda data: data[:24] + bytes(8) + data[32:], "belongs to another model"),
        (lambda data: data[:40] + b"\1" + data[41:], "header is wrong"),
        (lambda data: data[:-1], "size is wrong"),
        (lambda data: data + b"\0", "size is wrong"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 0x80]), "checksum is wrong"),
    ],
)
def test_a_wrong_weights_file_is_refused(static_toys, tmp_path, damage, problem):
    two, file = static_toys[1], tmp_path / "weights"
    assert "No such file" in run(two.example_program, "-w", file, status=1)
    file.write_bytes(damage((two.path / "two_weights.bin").read_bytes()))
    assert problem in run(two.example_program, "-w", file, status=1)


@pytest.mark.skipif(host_architecture() != "x86_64", reason="builds for x86")
def test_a_processor_without_the_instructions_is_refused(tmp_path):
    qemu = tool("qemu-x86_64", "qemu-user")
    program = build_toy(tmp_path, target="x86-64-v3", emit="static").example_program
    assert "lacks avx2, fma" in run(qemu, "-cpu", "Nehalem", program, status=1)
    assert "lacks avx2" in run(qemu, "-cpu", "Haswell,-xsave", program, status=1)  # As if the system had AVX off.
    assert "echo: 0" in run(qemu, "-cpu", "Haswell", program)
