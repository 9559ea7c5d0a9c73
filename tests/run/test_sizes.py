"""Sessions of a model whose shapes depend on sizes, and whose state grows."""

import json
import os
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.ir import Graph, Size, Variable, placeholder
from tests.support.devices import emulator
from tests.support.native import run
from tests.support.sized_model import feed, sized_model

# Small runs follow large ones. The last leaves the state past its most.
RUNS = [(6, 0, 7, 8, 5), (0, 6, 0, 2, 1), (1, 6), (2, 7, 1), (6, 9)]


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return nnc.compile(sized_model(), tmp_path_factory.mktemp("sizes"), name="sized")


@pytest.fixture(params=["library", "served", pytest.param("odroid-xu4", marks=pytest.mark.slow)])
def session(request, artifact, tmp_path):
    if request.param == "odroid-xu4":
        emulator("odroid-xu4")
        artifact = nnc.compile(sized_model(), tmp_path, target="odroid-xu4", self_test=False)
    device = request.getfixturevalue("board").url if request.param == "served" else None
    with artifact.session(seed=2**64 - 1, threads=2, device=device) as session:
        yield session


def assert_same(session, interpreter, arrays):
    for got, want in zip(session.run(arrays), interpreter.run(arrays), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    assert session.save_state() == interpreter.save_state()


def test_a_session_follows_the_interpreter(session):
    interpreter = nnc.Interpreter(sized_model(), seed=2**64 - 1)
    for _ in range(2):
        for sizes in RUNS:
            assert_same(session, interpreter, feed(*sizes))
        for engine in (session, interpreter):
            with pytest.raises(nnc.Error, match="past is 15, but must be 0 to 9"):
                engine.run(feed(1, 15))
            engine.restore_state(engine.save_state())
            engine.reset()


def test_a_refused_run_changes_nothing(session):
    interpreter = nnc.Interpreter(sized_model(), seed=2**64 - 1)
    assert_same(session, interpreter, feed(2))
    wild = [np.empty((2, 0), np.float32), np.empty(2, np.float32), np.int32(1), np.empty((1, 2**32 + 2, 0, 4), "u1")]
    for arrays, problem in [
        (feed(700, 2), "n is 700, but must be 0 to 6"),
        (feed(1, 3), "'mask': axis 0 has 4 elements, but n \\+ past is 3"),
        (feed(1, 2, h=3, w=6), "(?s)is 3, but must be 2 to 8 in steps of 3.*w is 6"),
        (feed(1, 2, k=8), "'kept' leave its bounds"),
        (wild, "is (2147483647|4294967298), but must be 2 to 8"),
        ([np.zeros((2, 7), int), *feed(1, 2)[1:]], "the type is int64.*n is 7"),
        ([*feed(1, 2), None], "expected 4 input"),
    ]:
        for engine in (session, interpreter):
            with pytest.raises(nnc.Error, match=problem):
                engine.run(arrays)
    assert_same(session, interpreter, dict(zip(("x", "mask", "k", "image"), feed(1, 2), strict=True)))


def test_a_saved_state_holds_the_filled_part_and_its_lengths_are_checked(artifact):
    session, interpreter = artifact.session(seed=1), nnc.Interpreter(sized_model(), seed=2)
    empty = session.save_state()
    for sizes in RUNS:
        session.run(feed(*sizes))
    assert (len(empty), len(session.save_state())) == (32 + 64 + 64 + 16, artifact.manifest["saved_state_bytes"])
    session.reset()
    session.run(feed(3))
    saved = session.save_state()
    interpreter.restore_state(saved)
    for length in (-1, 0, 9, 16, 2**31 - 1):
        block = struct.pack("<i", length) + saved[36:-16]
        forged = saved[:12] + struct.pack("<I", zlib.adler32(block)) + saved[16:32] + block + saved[-16:]
        for engine in (session, interpreter):
            with pytest.raises(nnc.Error, match="has lengths that"):
                engine.restore_state(forged)
            with pytest.raises(nnc.Error, match="cut short"):
                engine.restore_state(saved[:100])
    assert_same(session, interpreter, feed(2, 3))


def test_the_manifest_keeps_the_shapes(artifact, tmp_path):
    graph, opened = sized_model(), nnc.Artifact.open(artifact.path)
    assert [x.shape for x in (*opened.inputs, *opened.outputs)] == [x.shape for x in (*graph.inputs, *graph.outputs)]
    assert artifact.manifest["outputs"][0]["shape"] == [2, "n + past"]
    shutil.copy(artifact.path / "manifest.json", tmp_path)
    for damage in ({"sizes": []}, {"sizes": [size | {"step": 0} for size in artifact.manifest["sizes"]]}):
        (tmp_path / "manifest.json").write_text(json.dumps(artifact.manifest | damage))
        with pytest.raises(nnc.Error, match="is damaged"):
            nnc.Artifact.open(tmp_path)


def test_the_example_program_takes_shapes_and_a_seed(artifact, tmp_path):
    program, arrays, files = artifact.example_program, feed(2), [tmp_path / str(k) for k in range(4)]
    for array, file in zip(arrays, files, strict=True):
        array.tofile(file)
    run(program, "-s", "2x2", "-s", "2", "-s", "", "-s", "1x5x2x4", "-e", 7, "-o", tmp_path / "y", *files)
    for k, want in enumerate(nnc.Interpreter(sized_model(), seed=7).run(arrays)):
        assert (tmp_path / f"y{k}.bin").read_bytes() == want.tobytes()
    assert "history 2x6:" in run(program)
    assert "larger than" in run(program, "-s", "2x7", status=1)
    assert "not a shape" in run(program, "-s", "2", status=1)
    assert "not a seed" in run(program, "-e", "-1", status=1)


@pytest.mark.slow
def test_room_that_is_not_filled_takes_no_memory(tmp_path):
    def resident():
        return os.sysconf("SC_PAGESIZE") * int(Path("/proc/self/statm").read_text().split()[1])

    x, past = placeholder("x", (1, 64)), Size("past", 0, 2**14).extent
    caches = [placeholder(f"cache{k}", (past, 64)) for k in range(16)]
    state = [Variable(cache, ops.concat([cache, x], 0), np.zeros((0, 64), np.float32)) for cache in caches]
    artifact = nnc.compile(Graph([x], {"y": x}, state=state), tmp_path)
    before = resident()
    with artifact.session() as session:
        for _ in range(3):
            session.run([np.ones((1, 64), np.float32)])
        session.restore_state(session.save_state())
        session.reset()
        assert resident() - before < artifact.manifest["saved_state_bytes"] / 16


def test_a_custom_operator_takes_no_sizes(tmp_path):
    (source := tmp_path / "total.c").write_text("")
    total = nnc.CustomOperator("total", infer=lambda x: ((), x.dtype), evaluate=lambda x: x.sum(), source=source)
    x = placeholder("x", (Size("n", 1, 4).extent,))
    with pytest.raises(nnc.Error, match=r"custom operator 'total'.*float32\[n\]") as refusal:
        nnc.compile(Graph([x], {"y": total.apply([x], {})[0]}), tmp_path / "out", emit="source")
    assert "--size n=N" in refusal.value.hint
