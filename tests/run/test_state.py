"""State that is kept between runs, in the interpreter and in a library."""

import subprocess

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.ir import Graph, Variable, constant, placeholder
from nnc.run import Session
from nnc.run.channel import Channel, Served
from tests.support.devices import emulator
from tests.support.graphs import random_inputs
from tests.support.models import follow_each_layer_with, write_rnn


def stateful(gain=0.5):
    """A leaky sum, a delay line of three rows and a counter. An index beyond 3 fails after the sum is written."""
    x, index = placeholder("x", (1, 4)), placeholder("index", (), np.int32)
    total, line, count = placeholder("total", (1, 4)), placeholder("line", (3, 4)), placeholder("count", (), np.int64)
    new_total = ops.Add(ops.Mul(total, gain), x)
    oldest, rest = ops.split(line, 0, [1, 2])
    state = [
        Variable(total, new_total, np.arange(4, dtype=np.float32)[None]),
        Variable(line, ops.concat([rest, x], 0), np.zeros((3, 4), np.float32)),
        Variable(count, ops.Add(count, 1), np.array(7, np.int64)),
    ]
    outputs = {"total": new_total, "delayed": oldest, "count": count, "picked": ops.Gather(1)(new_total, index)}
    return Graph([x, index], outputs, state=state)


def frame(step, index=0):
    return [np.full((1, 4), step + 1, np.float32), np.array(index, np.int32)]


def assert_runs_from(engine, first, count):
    total = np.arange(4, dtype=np.float32)[None]
    for step in range(first + count):
        total = total / 2 + (step + 1)
        if step >= first:
            got = engine.run(frame(step))
            np.testing.assert_array_equal(got[0], total)
            assert (got[1] == max(step - 2, 0)).all() and got[2] == 7 + step


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return nnc.compile(stateful(), tmp_path_factory.mktemp("state"), self_test=True)


@pytest.fixture(params=["interpreter", "library", "served"])
def engine(request, artifact):
    if request.param == "interpreter":
        yield nnc.Interpreter(stateful())
    elif request.param == "library":
        with artifact.session() as session:
            yield session
    else:
        served = Served(Channel([str(artifact.example_program), "--serve"], "this machine", ""))
        size = artifact.manifest["saved_state_bytes"]
        with Session(served, artifact.inputs, artifact.outputs, None, state_size=size) as session:
            yield session


def test_state_lasts_until_reset(engine):
    assert_runs_from(engine, 0, 5)
    engine.reset()
    assert_runs_from(engine, 0, 2)


def test_a_failed_run_leaves_the_state_whole(engine):
    assert_runs_from(engine, 0, 3)
    with pytest.raises(nnc.Error, match="out of range"):
        engine.run(frame(50, index=4))
    assert_runs_from(engine, 3, 3)


def test_saved_state_moves_between_engines(engine):
    other = nnc.Interpreter(stateful())
    assert_runs_from(other, 0, 3)
    engine.restore_state(other.save_state())
    assert_runs_from(engine, 3, 1)
    assert_runs_from(other, 3, 1)
    assert engine.save_state() == other.save_state()


def test_bad_saved_state_is_refused(engine):
    good = engine.save_state()
    assert_runs_from(engine, 0, 2)
    for saved, reason in [
        (b"", "not a saved state"),
        (b"x" + good[1:], "not a saved state"),
        (good[:8] + b"\2" + good[9:], "format version 2"),
        (good[:-1], "cut short or damaged"),
        (good[:40] + b"\1" + good[41:], "cut short or damaged"),
        (nnc.Interpreter(stateful(gain=0.25)).save_state(), "another model"),
        ("text", "is bytes"),
    ]:
        with pytest.raises(nnc.Error, match=reason):
            engine.restore_state(saved)
    assert_runs_from(engine, 2, 2)


def test_saved_state_survives_a_change_in_the_importer_or_in_the_file(tmp_path, monkeypatch):
    def saved_by(graph):
        (interpreter := nnc.Interpreter(graph)).run(random_inputs(graph))
        return interpreter.save_state()

    retrained = saved_by(nnc.load(write_rnn(tmp_path)))
    before = saved_by(nnc.load(path := write_rnn(tmp_path)))
    follow_each_layer_with(lambda x: ops.Neg(ops.Neg(x)), monkeypatch)
    graph = nnc.load(path)
    path.write_bytes(path.read_bytes() + bytes(8))
    same_graph, now = saved_by(nnc.load(path)), saved_by(graph)
    assert before[:32] != now[:32] and same_graph[-8:] != now[-8:]

    with nnc.compile(graph, tmp_path / "out").session() as session:
        for engine in session, nnc.Interpreter(graph):
            for saved in before, same_graph, now[:-16], now[:-16] + bytes(100), before + b"more":
                engine.reset()
                engine.restore_state(saved)
                assert engine.save_state() == now
            for saved in retrained, retrained[:-16]:
                with pytest.raises(nnc.Error, match="another model"):
                    engine.restore_state(saved)


@pytest.mark.slow
def test_state_moves_to_another_target_and_other_options(tmp_path):
    emulator("odroid-xu4")  # Skips if it is missing.
    interpreter = nnc.Interpreter(stateful())
    with nnc.compile(stateful(), tmp_path, target="odroid-xu4", optimize="size").session() as session:
        assert_runs_from(session, 0, 3)
        interpreter.restore_state(session.save_state())
        assert_runs_from(interpreter, 3, 2)
        session.restore_state(interpreter.save_state())
        assert_runs_from(session, 5, 1)


def test_instances_are_independent(artifact):
    with artifact.session() as first, artifact.session() as second:
        assert_runs_from(first, 0, 2)
        assert_runs_from(second, 0, 4)
        assert_runs_from(first, 2, 1)


def test_the_self_test_covers_several_runs(artifact):
    assert "self-test passed" in subprocess.check_output([artifact.example_program, "--self-test"], text=True)
    assert "outputs, 3);" in (artifact.path / "example/self_test.h").read_text()


def test_new_state_is_written_in_place():
    total = placeholder("total", (64,))
    graph = Graph([], {"zero": constant(np.float32(0))}, state=[Variable(total, ops.Exp(total), np.zeros(64, "f4"))])
    sequence = Pipeline.of().lower(graph)
    assert [call.kernel.method for call in sequence.calls] == ["copy", "exp"]
    assert sequence.arena.size == 0 and sequence.state.initial is None
