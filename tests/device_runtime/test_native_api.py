"""What libnnfw.so promises beyond ONE."""

import platform
from ctypes import CDLL, c_int32

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.ir import Graph
from tests.device_runtime.fuzzing.seeds import stateful
from tests.importers.tflite.writer import Writer, fed, floats, model_of, table
from tests.support.graphs import noise, tensor
from tests.support.nnfw import ERROR, INSUFFICIENT_OUTPUT_SIZE, INVALID_STATE, Refused, Session, TensorInfo
from tests.support.packages import assert_close


@pytest.fixture
def reverse(nnfw, tmp_path):
    return Session(nnfw, model_of("REVERSE_V2", floats(6), [0]).save(tmp_path))


def test_buffers_may_be_misaligned_or_overlap(reverse):
    memory = np.zeros(64, np.uint8)
    for first, second in (1, 27), (0, 0), (0, 8), (8, 0), (3, 6):
        x, y = (memory[start : start + 24].view(np.float32) for start in (first, second))
        x[:] = range(6)
        assert reverse.run([x], [y])[0].tolist() == [5, 4, 3, 2, 1, 0]


def test_a_wrong_buffer_is_refused_and_left_alone(reverse):
    short = np.ones(6, np.float32)
    with pytest.raises(Refused, match="needs a buffer of 24 bytes, and has 20") as refusal:
        reverse.run([noise(6)], [short[:5]])
    assert refusal.value.status == reverse.status("run_async") == INSUFFICIENT_OUTPUT_SIZE
    assert short.tolist() == [1] * 6
    with pytest.raises(Refused, match="holds float32"):
        reverse.run([np.zeros(6, np.int32)])


def test_a_shape_that_does_not_fit_can_be_corrected(nnfw, tmp_path):
    session = Session(nnfw, model_of("ADD", floats(2), floats(2)).save(tmp_path))
    session.call("apply_tensorinfo", 0, TensorInfo(0, 1, (c_int32 * 6)(3)))
    with pytest.raises(Refused, match=r"ADD.*\[3\]"):
        session.prepare()
    for size in 3, 5:
        session.resize(0, [size])
        session.resize(1, [size])
        assert_close(session.run([noise(size)] * 2), [2 * noise(size)])


def test_await_returns_the_failure_and_closing_waits(nnfw, tmp_path):
    writer = model_of("GATHER", floats(3), fed([7]), axis=0)
    session = Session(nnfw, writer.save(tmp_path))
    session.bind(writer.arrays)
    session.call("run_async")
    with pytest.raises(Refused, match=r"GATHER.*7"):
        session.call("await")
    (got,) = session.bind([np.float32([4, 5, 6]), np.int32([2])])
    session.call("run_async")
    session.close()
    assert got.tolist() == [6]


def test_state_lasts_until_it_is_reset(nnfw, tmp_path):
    graph, x = stateful(), np.float32([-1, -2])
    session, interpreter = Session(nnfw, nnc.write_package(graph, tmp_path)), nnc.Interpreter(graph)
    first, second = (interpreter.run([x]) for _ in range(2))
    assert_close(session.run([x]) + session.run([x]), first + second)
    session.call("reset_state")
    assert_close(session.run([x]), first)


def test_every_element_type_passes(nnfw, tmp_path):
    arrays = [np.array([[0, 1, 1]], dtype) for dtype in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f8")]
    inputs = [tensor(1, 3, dtype=x.dtype, name=x.dtype.name) for x in arrays]
    graph = Graph(inputs, {f"{x.name} out": ops.reshape(x, (3,)) for x in inputs})
    assert_close(Session(nnfw, nnc.write_package(graph, tmp_path)).run(arrays), [x[0] for x in arrays])


def test_a_quantized_port_can_be_given_the_type_float32(nnfw, tmp_path):
    writer, grid = Writer(), table("QuantizationParameters", scale=[0.5], zeroPoint=[3])
    x, index = writer.input(fed([0, 0], np.int8), quantization=grid), writer.input(fed([0]))
    writer.graph.outputs = [y := writer.tensor(np.int8, [1], quantization=grid)]
    writer.operator("GATHER", [x, index], [y], axis=0)
    session, float32, int32, int8 = Session(nnfw, writer.save(tmp_path)), 0, 1, 6
    assert session.status("set_input_type", 0, int32) == session.status("set_input_type", 1, float32) == ERROR
    assert session.status("set_output_type", 1, float32) == ERROR and session.infos("input")[0].dtype == int8
    for side in "input", "output":
        session.call(f"set_{side}_type", 0, float32)
        assert session.infos(side)[0].dtype == float32
    assert_close(session.run([np.float32([1, 2.4]), np.int32([1])]), [np.float32([2.5])])
    with pytest.raises(Refused, match="has been set to float32"):
        session.run([np.zeros(8, np.int8), np.int32([1])])
    assert session.status("set_input_type", 0, float32) == INVALID_STATE


def test_the_applications_float_mode_changes_no_result(nnfw, tmp_path):
    libm, upward = CDLL("libm.so.6"), 0x800 if platform.machine() == "x86_64" else 0x400000
    writer = model_of("ROUND", fed([0.25, 1.25, 2.5], np.float32))
    writer.apply("ROUND", np.float32([0.25, 2.5]))  # It is folded while preparing.
    session = Session(nnfw, writer.save(tmp_path))
    assert libm.fesetround(upward) == 0
    try:
        outputs, kept = session.run(writer.arrays), libm.fegetround()
    finally:
        libm.fesetround(0)
    assert [y.tolist() for y in outputs] == [[0, 1, 2], [0, 2]] and kept == upward


def test_a_registered_kernel_keeps_to_its_declared_shapes(nnfw, tmp_path):
    session = Session(nnfw, model_of("Mine", floats(2), shape=(2,)).save(tmp_path))
    with pytest.raises(Refused, match=r"Mine.*no kernel is registered"):
        session.prepare()
    session.register("Mine", lambda *_: None)
    session.resize(0, [3])
    with pytest.raises(Refused, match="no shape rule"):
        session.prepare()


def test_settings_are_checked(nnfw, monkeypatch, capfd, tmp_path):
    for settings, message in ({"NUM_THREADS": "2x"}, "not a number"), ({"THREADS": 2}, "no setting 'THREADS'"):
        with pytest.raises(Refused, match=message):
            Session(nnfw, **settings)
    monkeypatch.setenv("NNC_FORBID_CODE", "1")
    with pytest.raises(Refused, match="stays forbidden"):
        Session(nnfw, FORBID_CODE=0)
    monkeypatch.setenv("NNC_FORBID_CODE", "yes")
    with pytest.raises(Refused):
        Session(nnfw)
    assert "$NNC_FORBID_CODE: FORBID_CODE must be 0 or 1" in capfd.readouterr().err
