"""A client of ONE's native API. It drives both nnc's libnnfw.so and onert's libonert.so."""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np
import pytest

OK, ERROR, UNEXPECTED_NULL, INVALID_STATE, OUT_OF_MEMORY, INSUFFICIENT_OUTPUT_SIZE = range(6)
CHANNELS_LAST, CHANNELS_FIRST = 1, 2
DTYPES = {0: "f4", 1: "i4", 2: "u1", 3: "?", 4: "u1", 5: "i8", 6: "i1", 7: "i2"}
DTYPES |= {100: "f2", 101: "f8", 102: "u2", 103: "u4", 104: "u8"}


class TensorInfo(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("dims", c_int32 * 6))

    @property
    def shape(self):
        return tuple(self.dims[: self.rank])


class Operand(ctypes.Structure):
    _fields_ = (("type", TensorInfo), ("allocation", c_void_p))

    @property
    def array(self):
        shape, dtype = self.type.shape, np.dtype(DTYPES[self.type.dtype])
        memory = (ctypes.c_char * (int(np.prod(shape)) * dtype.itemsize)).from_address(self.allocation)
        return np.frombuffer(memory, dtype).reshape(shape)


class _Operands(ctypes.Structure):
    _fields_ = (("ins", c_size_t), ("inputs", POINTER(Operand)), ("outs", c_size_t), ("outputs", POINTER(Operand)))


_Kernel = ctypes.CFUNCTYPE(None, POINTER(_Operands), c_void_p, c_size_t)


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(f"{message} (status {status})")
        self.status = status


def onert_library():
    return ctypes.CDLL(
        str(
            Path(pytest.importorskip("onert", reason="pip install onert==0.1.0").__file__).parent
            / "native"
            / "libonert.so"
        )
    )


def type_code(dtype):
    return next(code for code, name in DTYPES.items() if np.dtype(name) == dtype)


class Session:
    """`Session(nnfw, path, NUM_THREADS=2).run(arrays)`. `status` and `call` reach any function by its short name."""

    def __init__(self, library, path=None, **config):
        self.library, self.handle, self._prepared, self._kept = library, c_void_p(), False, {}
        if status := library.nnfw_create_session(byref(self.handle)):
            raise Refused(status, "nnfw_create_session")
        for key, value in config.items():
            self.call("set_config", key, str(value))
        if path is not None:
            self.call("load_model_from_file", path)

    def __del__(self):
        self.close()

    def close(self):
        if self.handle:
            self.library.nnfw_close_session(self.handle)
        self.handle = None

    def status(self, function, *arguments):
        encoded = (os.fsencode(x) if isinstance(x, str | Path) else x for x in arguments)
        return getattr(self.library, f"nnfw_{function}")(self.handle, *encoded)

    def call(self, function, *arguments):
        if status := self.status(function, *arguments):
            raise Refused(status, self._text("last_error") if hasattr(self.library, "nnfw_last_error") else function)

    @property
    def artifact(self):
        return self._text("artifact_in_use")

    def infos(self, side):
        """`side` is "input" or "output"."""
        self.call(f"{side}_size", byref(count := c_uint32()))
        infos = [TensorInfo() for _ in range(count.value)]
        for index, info in enumerate(infos):
            self.call(f"{side}_tensorinfo", index, byref(info))
        return infos

    def resize(self, index, shape):
        info = TensorInfo(self.infos("input")[index].dtype, len(shape), tuple(shape))
        self.call("set_input_tensorinfo", index, byref(info))

    def register(self, name, kernel):
        """`kernel(inputs, outputs, options)` fills the output arrays."""

        def evaluate(operands, options, size):
            given = operands.contents
            inputs, outputs = given.inputs[: given.ins], given.outputs[: given.outs]
            kernel([x.array for x in inputs], [y.array for y in outputs], ctypes.string_at(options, size))

        self._kept[name] = _Kernel(evaluate)
        self.call("register_custom_op_info", name, byref(self._kept[name]))

    def prepare(self):
        if not self._prepared:
            self.call("prepare")
        self._prepared = True
        return self

    def bind(self, inputs, outputs=None):
        """Sets the buffers, which must be contiguous, and returns the outputs'."""
        self.prepare()
        if outputs is None:
            outputs = [np.zeros(info.shape, DTYPES[info.dtype]) for info in self.infos("output")]
        self._kept["buffers"] = inputs, outputs
        for side, arrays in (("input", inputs), ("output", outputs)):
            for index, x in enumerate(arrays):
                self.call(f"set_{side}", index, type_code(x.dtype), c_void_p(x.ctypes.data), c_size_t(x.nbytes))
        return outputs

    def run(self, inputs, outputs=None):
        outputs = self.bind([np.asarray(x, order="C") for x in inputs], outputs)
        self.call("run")
        return outputs

    def _text(self, name):
        function = getattr(self.library, f"nnfw_{name}")
        function.restype = c_char_p
        return (text := function(self.handle)) and text.decode(errors="replace")
