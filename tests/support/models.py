"""Small model files for tests of the whole product."""

import numpy as np
import onnx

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
