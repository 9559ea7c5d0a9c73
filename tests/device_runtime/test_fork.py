"""Sessions and compilations in a forked child, which has none of their threads."""

import ctypes
from threading import Event as Signal

import numpy as np
import pytest

import nnc
from tests.device_runtime.test_backends import branches
from tests.importers.tflite.writer import floats, model_of
from tests.support.forking import in_child
from tests.support.graphs import random_inputs
from tests.support.nnapi import FLOATS, Event, Execution, Model, Result
from tests.support.nnfw import Refused, Session
from tests.support.opencl import assert_close


@pytest.fixture
def net(tmp_path):
    return nnc.write_package(branches(), tmp_path / "net.zip")


def assert_right(session):
    arrays = random_inputs(branches())
    assert_close(session.run(arrays), branches(), arrays)


@pytest.mark.parametrize("runs", [0, 3])
def test_a_child_runs_and_closes_a_session_with_threads(nnfw, net, runs):
    def use():
        for _ in range(runs):
            assert_right(session)
        session.close()

    assert_right(session := Session(nnfw, net, NUM_THREADS=3))
    in_child(use)
    assert_right(session)


def test_a_pending_run_stays_with_the_parent(nnfw, tmp_path):
    has_started, may_end = Signal(), Signal()

    def kernel(_, outputs, __):
        if not has_started.is_set():
            has_started.set()
            may_end.wait()
        outputs[0].fill(7)

    def run_again():
        with pytest.raises(Refused, match="before this process was forked"):
            session.call("await")
        assert session.run([x])[0].tolist() == [7, 7]
        session.close()

    session = Session(nnfw, model_of("Mine", floats(2), shape=(2,)).save(tmp_path), NUM_THREADS=2)
    session.register("Mine", kernel)
    (y,) = session.bind([x := np.float32([1, 2])])
    session.call("run_async")
    try:
        has_started.wait()
        in_child(session.close)
        in_child(run_again)
    finally:
        may_end.set()
    session.call("await")
    assert y.tolist() == [7, 7]


@pytest.mark.usefixtures("pocl")
def test_a_child_cannot_use_the_parents_opencl(nnfw, net):
    def use():
        for refused in session, Session(nnfw, net, BACKENDS="opencl"):
            with pytest.raises(Refused, match="before this process was forked"):
                assert_right(refused)
            refused.close()
        assert_right(Session(nnfw, net, BACKENDS="opencl;cpu"))

    assert_right(session := Session(nnfw, net, BACKENDS="opencl"))
    in_child(use)
    assert_right(session)


def test_nnapi_executions_that_are_pending_do_not_block_a_child(device_runtime, monkeypatch):
    monkeypatch.setenv("NNC_NUM_THREADS", "2")
    model, x = Model(ctypes.CDLL(str(device_runtime / "libneuralnetworks.so"))), np.ones((1024, 512), "f4")
    given = model.operand(FLOATS, x.shape)
    dense = model.apply("FULLY_CONNECTED", given, *model.constants(np.ones((512, 512)), np.zeros(512), 0))
    compilation = model.compile([given], [dense])
    executions = [Execution(compilation).bind([x], x.size) for _ in range(12)]  # More than can run at once.

    def use():
        for event, execution in zip(events, executions, strict=True):
            status = event.status("wait")
            assert status == Result.OP_FAILED or (status == Result.OK and (execution.results()[0] == 512).all())
        assert (compilation.run(x, room=x.size)[0] == 512).all()
        for each in *events, *executions, compilation:
            each.free()

    events = list(map(Event, executions))
    in_child(use)
    assert {event.status("wait") for event in events} == {Result.OK}
    in_child(use)
