"""Writes activity.tflite, which tells whether there is sound: 160 samples in, a number from 0 to 1 out.

An LSTM of one unit watches each frame's loudness. Its weights are set here, not trained: a loud frame opens the input
gate, and the forget gate lets the cell fade over about 200 ms, so that a short pause does not count as silence.
"""

import math
import sys
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from circle_schema.v0_10 import circle

FRAME = 160  # 10 ms at 16 kHz.
THRESHOLD = math.log(1e-4)  # Of the mean square: 40 dB below full scale.
OMITTED = -1


def table(kind: str, /, **fields: Any) -> Any:
    """A table of the schema that Circle shares with TFLite."""
    made = getattr(getattr(circle, kind), kind + "T")()
    vars(made).update(fields)
    return made


def code(enum: str, name: str) -> int:
    return int(getattr(getattr(getattr(circle, enum), enum), name))


graph = table("SubGraph", tensors=[], operators=[])
model = table("Model", version=3, subgraphs=[graph], operatorCodes=[], buffers=[table("Buffer")])


def tensor(name: str, shape: tuple[int, ...] = (1, 1), dtype: str = "FLOAT32", **fields: Any) -> int:
    graph.tensors.append(table("Tensor", name=name, shape=shape, type=code("TensorType", dtype), **fields))
    return len(graph.tensors) - 1


def constant(name: str, values: Any) -> int:
    array = np.array(values, np.float32)
    model.buffers.append(table("Buffer", data=array.reshape(-1).view(np.uint8)))
    return tensor(name, array.shape, buffer=len(model.buffers) - 1)


def layer(kind: str, inputs: list[int], result: int, options: str = "", **fields: Any) -> int:
    number = code("BuiltinOperator", kind)
    operator = table("Operator", opcodeIndex=len(model.operatorCodes), inputs=inputs, outputs=[result])
    if options:
        operator.builtinOptionsType, operator.builtinOptions = code("BuiltinOptions", options), table(options, **fields)
    model.operatorCodes.append(table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number))
    graph.operators.append(operator)
    return result


frame = tensor("frame", (1, FRAME))
squares = layer("SQUARE", [frame], tensor("squares", (1, FRAME)))
mean = [constant("mean", [[1 / FRAME] * FRAME]), constant("noise_floor", [1e-10])]
power = layer("FULLY_CONNECTED", [squares, *mean], tensor("power"), "FullyConnectedOptions")
loudness = layer("LOG", [power], tensor("loudness"))

# Each gate's weight for the loudness, and its bias.
gates = {"input": (2, -2 * THRESHOLD), "forget": (0, 2), "cell": (0, 3), "output": (0, 9)}
operands = [
    *(constant(f"{gate}_weight", [[weight]]) for gate, (weight, _) in gates.items()),
    *(constant(f"{gate}_recurrence", [[0]]) for gate in gates),
    *[OMITTED] * 3,  # Peepholes.
    *(constant(f"{gate}_bias", [bias]) for gate, (_, bias) in gates.items()),
    *[OMITTED] * 2,  # A projection.
    *(tensor(state, isVariable=True) for state in ("hidden", "cell")),  # Variable tensors last from run to run.
]
tanh = code("ActivationFunctionType", "TANH")
activity = layer("LSTM", [loudness, *operands], tensor("activity"), "LSTMOptions", fusedActivationFunction=tanh)
graph.inputs, graph.outputs = [frame], [activity]

builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")
Path(sys.argv[1] if len(sys.argv) > 1 else "activity.tflite").write_bytes(builder.Output())
