"""Writes small TFLite files, and runs them in LiteRT and in nnc."""

from dataclasses import dataclass

import flatbuffers
import numpy as np

from nnc.importers import Boundary, import_model
from nnc.importers.tflite.schema import circle, table_name
from nnc.interpreter import Interpreter
from tests.support.environment import package
from tests.support.seeded import RANDOM


@dataclass
class Fed:
    """An operand that is an input of the model. Plain arrays and lists become constants."""

    array: np.ndarray


def weights(*shape, dtype=np.float32):
    return RANDOM.uniform(-2, 2, shape).astype(dtype)


def floats(*shape, low=-4, high=4):
    return Fed(RANDOM.uniform(low, high, shape).astype(np.float32))


def ints(*shape, low=-9, high=10, dtype=np.int32):
    return Fed(RANDOM.integers(low, high, shape).astype(dtype))


def bools(*shape):
    return Fed(np.asarray(RANDOM.random(shape) < 0.5))


def fed(values, dtype=np.int32):
    return Fed(np.array(values, dtype))


def table(table_type, /, **fields):
    made = getattr(getattr(circle, table_type), table_type + "T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def type_code(dtype):
    return getattr(circle.TensorType.TensorType, np.dtype(dtype).name.upper())


class Writer:
    def __init__(self):
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model = table("Model", version=3, subgraphs=[self.graph], operatorCodes=[], buffers=[table("Buffer")])
        self.arrays = []

    def tensor(self, dtype, shape=(), **fields):
        fields = {"name": f"t{len(self.graph.tensors)}", "type": type_code(dtype), "shape": list(shape), **fields}
        self.graph.tensors.append(table("Tensor", **fields))
        return len(self.graph.tensors) - 1

    def input(self, operand, **fields):
        self.graph.inputs.append(self.tensor(operand.array.dtype, operand.array.shape, **fields))
        self.arrays.append(operand.array)
        return self.graph.inputs[-1]

    def constant(self, values, shape=None, **fields):
        array = np.asarray(values, None if hasattr(values, "dtype") else np.int32)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(array.dtype, shape or array.shape, buffer=len(self.model.buffers) - 1, **fields)

    def operator(self, kind, inputs, outputs, **options):
        """On tensor indices. A kind that is not a builtin is a custom operator."""
        builtins = circle.BuiltinOperator.BuiltinOperator
        code = getattr(builtins, kind, builtins.CUSTOM)
        custom = kind if code == builtins.CUSTOM else None
        entry = table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom)
        entry.version = 2 if kind == "BROADCAST_TO" else 1  # The oldest that LiteRT runs.
        self.model.operatorCodes.append(entry)
        made = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        if custom:
            vars(made).update(options)
        elif options:
            tables = vars(circle.BuiltinOptions.BuiltinOptions)
            (name,) = (name for name in tables if name.lower() + "t" == table_name(kind))
            made.builtinOptionsType, made.builtinOptions = tables[name], table(name, **options)
        self.graph.operators.append(made)
        return made

    def apply(self, kind, *operands, result=np.float32, results=1, shape=(), **options):
        """An operator on fresh operands, whose results are outputs of the model."""
        inputs = [-1 if x is None else self.input(x) if isinstance(x, Fed) else self.constant(x) for x in operands]
        outputs = [self.tensor(dtype, shape) for dtype in (result if isinstance(result, list) else [result] * results)]
        self.graph.outputs += outputs
        return self.operator(kind, inputs, outputs, **options)

    def bytes(self, identifier=b"TFL3"):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), identifier)
        return bytes(builder.Output())

    def save(self, folder, identifier=b"TFL3"):
        path = folder / "model.tflite"
        path.write_bytes(self.bytes(identifier))
        return path

    def load(self, folder, **boundary):
        return import_model(self.save(folder), Boundary(**boundary))

    def run(self, folder):
        return Interpreter(self.load(folder)).run(self.arrays)

    def run_litert(self, resolver="BUILTIN_REF"):
        litert = package("ai_edge_litert.interpreter", "ai-edge-litert")
        engine = litert.Interpreter(
            model_content=self.bytes(), experimental_op_resolver_type=litert.OpResolverType[resolver]
        )
        engine.allocate_tensors()
        for index, array in zip(self.graph.inputs, self.arrays, strict=True):
            engine.set_tensor(index, array)
        engine.invoke()
        return [  # It cannot hand over an empty tensor.
            engine.get_tensor(y["index"]) if all(y["shape"]) else np.empty(y["shape"], y["dtype"])
            for y in engine.get_output_details()
        ]


def model_of(kind, *operands, **options):
    writer = Writer()
    writer.apply(kind, *operands, **options)
    return writer


def assert_same(outputs, expected):
    for got, want in zip(outputs, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=2e-5)
        else:
            np.testing.assert_array_equal(got, want)
