"""Kernels are compiled once, for any model that has them."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.build.object_cache import prune
from tests.support.graphs import graph_of, tensor

WIDTHS = range(3, 17)  # Thirteen kernels, in two units.


def chain(seed):
    random, x = np.random.default_rng(seed), tensor(2, WIDTHS[0])
    for width in WIDTHS[1:]:
        x = ops.MatMul()(x, random.normal(size=(width - 1, width)).astype(np.float32) / 3)
    return graph_of(x)


def compile_and_check(seed, folder, **options):
    graph, x = chain(seed), np.ones((2, WIDTHS[0]), np.float32)
    with nnc.compile(graph, folder, target="scalar", **options).session() as session:
        np.testing.assert_allclose(session.run([x])[0], nnc.Interpreter(graph).run([x])[0], atol=1e-5)


@pytest.fixture
def units_compiled(tmp_path, monkeypatch):
    """Counts since it was last asked, under an empty cache."""
    log, compiler = tmp_path / "log", tmp_path / "counting-c++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-c*layers/kernels_*.cpp) echo >>"{log}";; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def count():
        lines = len(log.read_text())
        log.write_text("")
        return lines

    return count


def test_other_weights_and_another_name_compile_no_kernel_again(units_compiled, tmp_path, monkeypatch, caplog):
    with caplog.at_level(logging.DEBUG, "nnc.progress"):
        compile_and_check(0, tmp_path / "first")
    assert units_compiled() == 2
    done, total = [record.progress for record in caplog.records if hasattr(record, "progress")][-1]
    assert done == total > 2

    compile_and_check(1, tmp_path / "retrained", name="other")
    assert units_compiled() == 0

    for entry in (tmp_path / "cache/nnc/objects").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    compile_and_check(0, tmp_path / "after damage")
    assert units_compiled() == 2

    monkeypatch.setenv("CXXFLAGS", "-fno-tree-vectorize")
    compile_and_check(0, tmp_path / "other flags")
    assert units_compiled() == 2


def test_two_compiles_may_fill_it_at_once(units_compiled, tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_and_check, (0, 1), (tmp_path / "a", tmp_path / "b")))
    assert units_compiled() >= 2
    compile_and_check(2, tmp_path / "c")
    assert units_compiled() == 0


def test_a_cache_that_cannot_be_written_is_passed_over(units_compiled, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    compile_and_check(0, tmp_path / "out")
    assert units_compiled() == 2


def test_the_entries_used_longest_ago_make_room(tmp_path):
    for age, name in enumerate("bdac"):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (0, 1000 - age))
    prune(tmp_path, most_bytes=250)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "d"]
