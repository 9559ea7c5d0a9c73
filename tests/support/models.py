"""Small model files for tests of the whole product."""

import numpy as np
import onnx

from nnc.importers import translation
from tests.importers.tflite.writer import Writer, floats, weights
from tests.support.environment import ROOT

DIGITS = ROOT / "examples" / "digits"


def write_onnx(path, text, **weights):
    """A graph in ONNX's text syntax. Each node takes its first output's name."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]> model {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    onnx.save(model, path)
    return path


def follow_each_layer_with(function, monkeypatch):
    """Alters every importer: each computed float tensor of a file passes through `function`."""
    define = translation.Translation._define

    def altered(self, name, value, layer_name):
        define(self, name, function(value) if value.producer and value.dtype == np.float32 else value, layer_name)

    monkeypatch.setattr(translation.Translation, "_define", altered)


def write_rnn(folder, then="ABS", **options):
    """A TFLite model with state, and with new weights each time."""
    writer = Writer()
    operands = [writer.input(floats(1, 3)), *(writer.constant(weights(*x) / 4) for x in ((4, 3), (4, 4), (4,)))]
    hidden, result = (writer.tensor(np.float32, (1, 4)) for _ in range(2))
    state = writer.tensor(np.float32, (1, 4), isVariable=True)
    writer.operator("RNN", [*operands, state], [hidden], fusedActivationFunction=4)  # Tanh.
    writer.operator(then, [hidden], [result], **options)
    writer.graph.outputs.append(result)
    return writer.save(folder)
