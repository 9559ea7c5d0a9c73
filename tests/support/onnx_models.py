"""Small ONNX models for tests, and running them on the interpreter and on ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnc.importers import Boundary, import_model
from nnc.interpreter import Interpreter
from tests.support.environment import package


def floats(*shape):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(np.float32)


def parse(text, opset=18):
    """A model from a graph, and any functions, in ONNX's textual syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


class Fixed:
    """An operand that is stored in the model."""

    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)


def single_node(operator, *operands, opset=18, outputs=1, **attributes):
    """The model, and its inputs by name. An array is an input, a list is stored as int64, and None is omitted."""
    names = ["" if operand is None else f"x{k}" for k, operand in enumerate(operands)]
    feed = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, np.ndarray)}
    stored = [
        numpy_helper.from_array(x.array if isinstance(x, Fixed) else np.array(x, np.int64), name)
        for name, x in zip(names, operands, strict=True)
        if name and name not in feed
    ]
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    results = [onnx.ValueInfoProto(name=f"y{k}") for k in range(outputs)]
    node = helper.make_node(operator, names, [result.name for result in results], name="node", **attributes)
    graph = helper.make_graph([node], "test", inputs, results, stored)
    opsets = [helper.make_opsetid(domain, version) for domain, version in {node.domain: 1, "": opset}.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), feed


def load(model, folder, **boundary):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return import_model(path, Boundary(**boundary))


def interpret(model, feed, folder, **boundary):
    return Interpreter(load(model, folder, **boundary)).run(feed)


def onnx_runtime_session(model):
    runtime = package("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def run_onnx_runtime(model, feed):
    return onnx_runtime_session(model).run(None, feed)


def assert_matches_onnx_runtime(model, feed, folder):
    for got, want in zip(interpret(model, feed, folder), run_onnx_runtime(model, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
