"""One client, against both ONE's libonert.so and nnc's libnnfw.so."""

import json
from ctypes import byref, c_size_t, c_uint32, c_void_p

import numpy as np
import pytest

import nnc
from nnc import ops
from tests.importers.tflite.writer import Writer, fed, floats, model_of, table
from tests.support.graphs import conv, graph_of, noise, random_inputs, tensor
from tests.support.models import DIGITS
from tests.support.nnfw import (
    CHANNELS_FIRST,
    ERROR,
    INVALID_STATE,
    OK,
    UNEXPECTED_NULL,
    Session,
    TensorInfo,
    onert_library,
)
from tests.support.packages import MANIFEST, assert_close


@pytest.fixture(params=["onert", "nnfw"])
def library(request):
    return onert_library() if request.param == "onert" else request.getfixturevalue("nnfw")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    graph = nnc.load(DIGITS / "digits.onnx")
    arrays = random_inputs(graph)
    return nnc.write_package(graph, tmp_path_factory.mktemp("digits")), arrays, nnc.Interpreter(graph).run(arrays)


def filtered(*shape):
    return graph_of(ops.relu(conv(tensor(*shape), 4, (3, 3))))


def as_package(writer, folder):
    (folder / "metadata").mkdir()
    (folder / MANIFEST).write_text(json.dumps({"models": [writer.save(folder).name], "model-types": ["tflite"]}))
    return folder


def test_describe_and_run(library, digits):
    path, arrays, expected = digits
    session, number = Session(library, path), c_uint32(9)
    session.call("query_info_u32", 0, byref(number))
    assert number.value == 1 << 24 | 30 << 8
    described = [(info.dtype, info.shape) for side in ("input", "output") for info in session.infos(side)]
    assert described == [(0, (1, 1, 8, 8)), (0, (1, 10))]
    session.call("output_tensorindex", "probabilities", byref(number))
    assert number.value == 0
    session.call("set_available_backends", "cpu")
    assert_close(session.run(arrays), expected)
    assert_close(Session(library, path / "model.circle").run(arrays), expected)


def test_asynchronous_runs(library, digits):
    path, arrays, expected = digits
    session = Session(library, path)
    for _ in range(2):
        outputs = session.bind(arrays)
        assert [session.status(f) for f in ("await", "run_async", "run_async", "run", "await", "await")] == [
            *(ERROR, OK, INVALID_STATE, INVALID_STATE, OK, ERROR)
        ]
        assert_close(outputs, expected)


def test_misuse_has_the_same_statuses(library, digits, tmp_path):
    path, (x,), expected = digits
    session, number, info = Session(library), byref(c_uint32()), byref(TensorInfo())
    buffer = c_void_p(x.ctypes.data), c_size_t(x.nbytes)
    for status, function, *arguments in [
        (INVALID_STATE, "prepare"),
        (INVALID_STATE, "input_size", number),
        (INVALID_STATE, "output_tensorinfo", 0, info),
        (INVALID_STATE, "set_available_backends", "cpu"),
        (ERROR, "query_info_u32", 7, number),
        (UNEXPECTED_NULL, "load_model_from_file", None),
        (ERROR, "load_model_from_file", tmp_path / "absent"),
        (OK, "load_model_from_file", path),
        (INVALID_STATE, "load_model_from_file", path),
        (INVALID_STATE, "run"),
        (INVALID_STATE, "run_async"),
        (INVALID_STATE, "set_input", 0, 0, *buffer),
        (UNEXPECTED_NULL, "output_size", None),
        (UNEXPECTED_NULL, "input_tensorinfo", 0, None),
        (UNEXPECTED_NULL, "set_input_tensorinfo", 0, None),
        (UNEXPECTED_NULL, "set_available_backends", None),
        (UNEXPECTED_NULL, "input_tensorindex", None, number),
        (ERROR, "input_tensorindex", "absent", number),
        (ERROR, "input_tensorinfo", 1, info),
        (ERROR, "set_input_tensorinfo", 0, byref(TensorInfo(0, 7))),
        (ERROR, "set_input_tensorinfo", 0, byref(TensorInfo(0, 2, (1, -1)))),
        (OK, "prepare"),
        (INVALID_STATE, "prepare"),
        (INVALID_STATE, "set_available_backends", "cpu"),
        (ERROR, "run"),
        (ERROR, "set_input", 1, 0, *buffer),
        (ERROR, "set_input", 0, 0, None, c_size_t(4)),
        (ERROR, "set_input_layout", 0, 99),
        (OK, "set_input", 0, 0, buffer[0], c_size_t(4)),
        (ERROR, "run"),
    ]:
        assert session.status(function, *arguments) == status, (function, arguments)
    outputs = [np.zeros((1, 10), np.float32)]
    session.call("set_input", 0, 0, *buffer)
    session.call("set_output", 0, 0, c_void_p(outputs[0].ctypes.data), c_size_t(40))
    session.call("run")
    assert_close(outputs, expected)
    assert (library.nnfw_create_session(None), library.nnfw_run(None)) == (UNEXPECTED_NULL, UNEXPECTED_NULL)


@pytest.mark.parametrize("is_prepared", [False, True])
def test_an_input_changes_its_shape(library, is_prepared, tmp_path):
    session, x = Session(library, nnc.write_package(filtered(1, 5, 5, 3), tmp_path)), noise(2, 6, 7, 3)
    if is_prepared:
        session.prepare()
    session.resize(0, x.shape)
    outputs = session.run([x], [np.zeros((2, 4, 5, 4), np.float32)])
    assert_close(outputs, nnc.Interpreter(filtered(*x.shape)).run([x]))
    assert [info.shape for side in ("input", "output") for info in session.infos(side)] == [x.shape, (2, 4, 5, 4)]


@pytest.mark.parametrize("library", ["nnfw"], indirect=True)  # onert 0.1.0 accepts the layout, but gets it wrong.
def test_buffers_may_be_channels_first(library, tmp_path):
    graph, x = filtered(2, 5, 7, 3), noise(2, 5, 7, 3)
    session = Session(library, nnc.write_package(graph, tmp_path)).prepare()
    for side in ("input", "output"):
        session.call(f"set_{side}_layout", 0, CHANNELS_FIRST)
    (got,) = session.run([x.transpose(0, 3, 1, 2)], [np.zeros((2, 4, 3, 5), np.float32)])
    assert_close([got.transpose(0, 2, 3, 1)], nnc.Interpreter(graph).run([x]))


@pytest.mark.parametrize(
    ("library", "dtype", "code"), [("onert", "u1", 2), ("nnfw", "u1", 2), ("nnfw", "i1", 6)], indirect=["library"]
)
def test_quantized_tensors_take_integers_or_reals(library, dtype, code, tmp_path):
    writer, grid = Writer(), table("QuantizationParameters", scale=[0.5], zeroPoint=[10])
    x = writer.input(fed([[0, 11, 120]], dtype), quantization=grid)
    writer.graph.outputs = [writer.tensor(dtype, (3,), quantization=grid)]
    writer.operator("RESHAPE", [x, writer.constant([3])], writer.graph.outputs)
    session = Session(library, writer.save(tmp_path))
    assert [info.dtype for info in session.infos("input")] == [code]
    assert session.run(writer.arrays)[0].tolist() == [0, 11, 120]
    assert session.run([np.float32([[-4.9, 0.6, 3]])], [np.zeros(3, np.float32)])[0].tolist() == [-5, 0.5, 3]


def test_a_registered_kernel_runs(library, tmp_path):
    def scale(inputs, outputs, options):
        outputs[0][:] = inputs[0].sum(axis=1) * options[1]

    writer = model_of("ScaledSum", floats(2, 3), shape=(2,), customOptions=np.uint8([0, 7]))
    session = Session(library)
    session.register("ScaledSum", scale)
    session.call("load_model_from_file", as_package(writer, tmp_path))
    assert_close(session.run(writer.arrays), [writer.arrays[0].sum(axis=1) * 7])
