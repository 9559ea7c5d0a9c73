"""A client of Android's NNAPI, and its conformance vectors."""

import ctypes
import gzip
import json
import re
from ctypes import POINTER, byref, c_float, c_int32, c_size_t, c_uint32, c_void_p
from enum import IntEnum
from functools import cache

import numpy as np

from tests.support.environment import ROOT, shared

HEADER = ROOT / "cpp_runtime" / "device_runtime" / "include" / "NeuralNetworks.h"
CODES = {name: int(code) for name, code in re.findall(r"ANEURALNETWORKS_(\w+) = (\d+)", HEADER.read_text())}

Result = IntEnum(
    "Result", "OK OUT_OF_MEMORY INCOMPLETE NULL BAD_DATA OP_FAILED BAD_STATE UNMAPPABLE INSUFFICIENT_SIZE", start=0
)
FLOAT, INT, UINT, FLOATS, INTS, QUANT8, BOOL, QUANT16_SYMM, HALVES, BOOLS, HALF, PER_CHANNEL, QUANT16, QUANT8_SYMM = (
    range(14)
)
DTYPES = ("f4", "i4", "u4", "f4", "i4", "u1", "?", "i2", "f2", "?", "f2", "i1", "u2", "i1")
SCALARS = (FLOAT, INT, UINT, BOOL, HALF)


def uint32s(values):
    return (c_uint32 * len(values))(*values)


def span(array):
    """A buffer and its length. None is an omitted operand."""
    return (None, c_size_t(0)) if array is None else (c_void_p(array.ctypes.data), c_size_t(array.nbytes))


class OperandType(ctypes.Structure):
    _fields_ = (
        ("code", c_int32),
        ("rank", c_uint32),
        ("dims", POINTER(c_uint32)),
        ("scale", c_float),
        ("zero", c_int32),
    )


class Channels(ctypes.Structure):
    _fields_ = (("axis", c_uint32), ("count", c_uint32), ("scales", POINTER(c_float)))


def operand_type(code, dims=(), scale=0.0, zero_point=0):
    return OperandType(code, len(dims), uint32s(dims) if len(dims) else None, scale, zero_point)


def channels(axis, scales):
    return byref(Channels(axis, len(scales), (c_float * len(scales))(*scales)))


class Refused(Exception):
    def __init__(self, function, status):
        super().__init__(f"{function} returned {status.name}")
        self.status = status


def status(library, function, *arguments):
    return Result(getattr(library, f"ANeuralNetworks{function}")(*arguments))


class Object:
    """`status` and `call` reach the functions of the object's class by their short names."""

    def __init__(self, library, *sources, maker=None):
        self.library, self._as_parameter_, self.kept = library, c_void_p(), []
        maker = maker or f"{type(self).__name__}_create"
        if result := status(library, maker, *sources, byref(self._as_parameter_)):
            raise Refused(maker, result)

    def __del__(self):
        self.free()

    def free(self):
        getattr(self.library, f"ANeuralNetworks{type(self).__name__}_free")(self)
        self._as_parameter_ = c_void_p()

    def status(self, function, *arguments):
        return status(self.library, f"{type(self).__name__}_{function}", self, *arguments)

    def call(self, function, *arguments):
        if result := self.status(function, *arguments):
            raise Refused(function, result)
        return self


class Memory(Object):
    def __init__(self, library, file, size, protect, offset=0):
        super().__init__(library, c_size_t(size), protect, file, c_size_t(offset), maker="Memory_createFromFd")


class Model(Object):
    def __init__(self, library):
        super().__init__(library)
        self.types, self.inputs, self.outputs = [], [], []

    def operand(self, *description):
        self.call("addOperand", byref(operand_type(*description)))
        self.types.append(operand_type(*description))
        return len(self.types) - 1

    def set(self, index, value):
        self.kept.append(None if value is None else np.ascontiguousarray(value, DTYPES[self.types[index].code]))
        self.call("setOperandValue", index, *span(self.kept[-1]))
        return index

    def constant(self, value):
        """A Python number becomes a scalar, and a list or an array a tensor."""
        if isinstance(value, bool | int | float):
            return self.set(self.operand({bool: BOOL, int: INT, float: FLOAT}[type(value)]), value)
        value = np.asarray(value)
        return self.set(self.operand(INTS if value.dtype.kind == "i" else FLOATS, value.shape), value)

    def constants(self, *values):
        return [self.constant(value) for value in values]

    def add(self, name, inputs, outputs):
        return self.call("addOperation", CODES[name], len(inputs), uint32s(inputs), len(outputs), uint32s(outputs))

    def apply(self, name, *inputs, result=(FLOATS,)):
        self.add(name, inputs, [output := self.operand(*result)])
        return output

    def identify(self, inputs, outputs):
        self.call("identifyInputsAndOutputs", len(inputs), uint32s(inputs), len(outputs), uint32s(outputs))
        self.inputs, self.outputs = inputs, outputs
        return self

    def compile(self, inputs, outputs):
        return Compilation(self.identify(inputs, outputs).call("finish")).call("finish")


class Compilation(Object):
    def __init__(self, model, device=None):
        sources = (model, byref(device), 1) if device else (model,)
        super().__init__(model.library, *sources, maker=device and "Compilation_createForDevices")
        self.model = model

    def run(self, *inputs, room=1 << 16):
        return Execution(self).bind(inputs, room).call("compute").results()


class Execution(Object):
    def __init__(self, compilation):
        super().__init__(compilation.library, compilation)
        self.model, self.buffers = compilation.model, []

    def bind(self, inputs, room=1 << 16):
        """Each input has the shape of its array. An output of unknown size has room for so many elements."""
        for k, (index, value) in enumerate(zip(self.model.inputs, inputs, strict=True)):
            declared = self.model.types[index]
            self.kept.append(x := None if value is None else np.asarray(value, DTYPES[declared.code], order="C"))
            actual = None if x is None else byref(operand_type(declared.code, x.shape, declared.scale, declared.zero))
            self.call("setInput", k, actual, *span(x))
        for k, declared in enumerate(self.model.types[index] for index in self.model.outputs):
            size = int(np.prod(declared.dims[: declared.rank] if declared.rank else 0))
            self.buffers.append(np.full(size or room, 77, DTYPES[declared.code]))
            self.call("setOutput", k, None, *span(self.buffers[-1]))
        return self

    def shape(self, index):
        """With the status of asking."""
        rank, dims = c_uint32(), (c_uint32 * 8)()
        result = self.status("getOutputOperandRank", index, byref(rank))
        assert self.status("getOutputOperandDimensions", index, dims) == result
        return result, tuple(dims[: rank.value])

    def results(self):
        shapes = [self.shape(k)[1] for k in range(len(self.buffers))]
        return [flat[: int(np.prod(shape))].reshape(shape) for flat, shape in zip(self.buffers, shapes, strict=True)]


class Event(Object):
    def __init__(self, execution):
        super().__init__(execution.library, execution, maker="Execution_startCompute")


class Burst(Object):
    def __init__(self, compilation):
        super().__init__(compilation.library, compilation)


def only_device(library):
    device = c_void_p()
    assert status(library, "_getDevice", 0, byref(device)) == Result.OK
    return device


def adder(library, dims=(2,)):
    """A finished model of x + y."""
    model = Model(library)
    x, y = model.operand(FLOATS, dims), model.operand(FLOATS, dims)
    return model.identify([x, y], [model.apply("ADD", x, y, model.constant(0), result=(FLOATS, dims))]).call("finish")


@cache
def examples(version):
    with gzip.open(shared(f"nnapi/{version}.jsonl.gz")) as lines:
        return [json.loads(line) for line in lines]


def run_example(library, example):
    model, operands = Model(library), example["operands"]
    for operand in operands:
        index = model.operand(operand["type"], operand["dims"], operand["scale"], operand["zero_point"])
        if "channel_scales" in operand:
            model.call(
                "setOperandSymmPerChannelQuantParams",
                index,
                channels(operand["channel_dim"], operand["channel_scales"]),
            )
        if "value" in operand or (operand.get("omitted") and index not in example["inputs"]):
            model.set(index, operand.get("value"))
    for operation in example["operations"]:
        assert CODES[operation["name"]] == operation["type"]
        model.add(operation["name"], operation["inputs"], operation["outputs"])
    given = [
        None if values is None else np.reshape(values, operands[index].get("actual_dims", operands[index]["dims"]))
        for index, values in zip(example["inputs"], example["input_values"], strict=True)
    ]
    room = max(len(values or ()) for values in example["expected"])
    return model.compile(example["inputs"], example["outputs"]).run(*given, room=max(room, 1024))
