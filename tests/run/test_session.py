from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from nnc import Artifact, Error
from nnc.ir import Quantization
from tests.support.toy import FAILURE, HOSTILE, assert_toy_outputs, build_toy, toy_inputs


def test_ports_survive_the_manifest(shared_toy):
    artifact = Artifact.open(str(shared_toy.path))
    assert [(port.name, port.shape, port.dtype, port.quantization) for port in artifact.inputs] == [
        ("x", (37, 16), np.float32, None),
        (HOSTILE, (), np.int8, Quantization((0.5,), (-3,))),
    ]
    assert [port.name for port in artifact.outputs] == ["y", "rows", "echo"]


@pytest.mark.parametrize("threads", [1, 2, 5, 64])
def test_results_do_not_depend_on_the_threads(shared_toy, threads):
    with shared_toy.session(threads=threads) as session:
        assert_toy_outputs(session.run(toy_inputs()))
        session.reset()
        assert_toy_outputs(session.run(toy_inputs()))


@pytest.mark.parametrize("staged_bytes", [0, 1 << 20])
def test_inputs_may_be_named_strided_wider_or_read_only(shared_toy, staged_bytes, monkeypatch):
    monkeypatch.setattr("nnc.run.session._MOST_STAGED_BYTES", staged_bytes)
    x, index = toy_inputs()
    frozen = np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)
    with shared_toy.session() as session:
        for arrays in ({HOSTILE: 5, "x": x}, [np.asfortranarray(x), index], [x.astype(float), 5], [frozen, index]):
            assert_toy_outputs(session.run(arrays))
        for arrays in ([x], [x, index, None], [x.T, index]):
            with pytest.raises(Error, match="the model takes"):
                session.run(arrays)


def test_a_failed_check_is_an_error_and_the_session_goes_on(shared_toy):
    with shared_toy.session(threads=2) as session:
        with pytest.raises(Error) as failure:
            session.run(toy_inputs(index=-1))
        assert failure.value.message == FAILURE
        assert_toy_outputs(session.run(toy_inputs()))


@pytest.mark.parametrize("threads", [0, -1, 2**32 + 1, 1.5, "2"])
def test_a_bad_thread_count_is_refused(shared_toy, threads):
    with pytest.raises(Error, match="threads must be"):
        shared_toy.session(threads=threads)


def test_closing_releases_the_library_and_ends_the_session(shared_toy):
    session = shared_toy.session(threads=3)
    assert str(shared_toy.library) in Path("/proc/self/maps").read_text()
    session.close()
    session.close()
    assert str(shared_toy.library) not in Path("/proc/self/maps").read_text()
    for use in (lambda: session.run(toy_inputs()), session.reset):
        with pytest.raises(Error, match="closed"):
            use()


def test_concurrent_calls_keep_their_own_results(shared_toy):
    with shared_toy.session(threads=2) as session, ThreadPoolExecutor(4) as callers:
        indices = [*range(100)] * 5
        assert list(callers.map(lambda index: session.run(toy_inputs(index))[2], indices)) == indices


def test_only_a_profiling_build_times_its_calls(shared_toy, static_toys):
    profiled = static_toys[0]
    with profiled.session(threads=2) as session:
        times = session.profile(toy_inputs())
    assert [call["method"] for call in profiled.manifest["calls"]] == ["check", *["by rows"] * 2, *["copy"] * 3]
    assert len(times) == 6
    assert times[0].start == 0 < times[1].duration
    assert all(first.start + first.duration <= second.start + 1e-12 for first, second in pairwise(times))
    with shared_toy.session() as session, pytest.raises(Error, match="without profiling"):
        session.profile(toy_inputs())


def test_a_source_artifact_runs_and_stays_as_it_is(tmp_path):
    artifact = build_toy(tmp_path, emit="source", weights_mode="file")
    before = sorted(tmp_path.rglob("*"))
    with artifact.session() as session:
        assert_toy_outputs(session.run(toy_inputs()))
    assert (artifact.library, artifact.example_program, sorted(tmp_path.rglob("*"))) == (None, None, before)
    (tmp_path / "toy_weights.bin").unlink()
    with pytest.raises(Error, match="cannot use the weights file"):
        artifact.session()


def test_compiling_again_never_runs_the_stale_library(tmp_path):
    old = build_toy(tmp_path, seed=0)
    with old.session() as first, build_toy(tmp_path, seed=1).session() as second:
        assert_toy_outputs(second.run(toy_inputs()), seed=1)
        assert_toy_outputs(first.run(toy_inputs()), seed=0)
    with pytest.raises(Error, match="since it was opened"):
        old.session()
