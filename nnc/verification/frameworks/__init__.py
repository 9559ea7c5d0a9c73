"""The runtimes that models were made for, as references. Each runs the original file, cut as the graph was."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from nnc.ir import Graph
from nnc.verification.frameworks.framework import Framework, Unavailable

__all__ = ["Framework", "Unavailable", "open_framework"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it when it is imported.

# By format: the module beside this one, and the package that it needs.
_RUNTIMES = {
    "onnx": ("onnx_runtime", "onnxruntime"),
    "tflite": ("litert", "ai_edge_litert"),
    "tensorflow": ("tensorflow", "tensorflow"),
}


def open_framework(graph: Graph) -> Framework:
    if graph.source is None:
        raise Unavailable("the graph did not come from a file")
    if graph.source.format not in _RUNTIMES:
        raise Unavailable(f"nnc knows no runtime for {graph.source.format} models")
    module, package = _RUNTIMES[graph.source.format]
    if find_spec(package) is None:
        raise Unavailable(f"{package} is not installed (pip install 'nnc-compiler[reference]')")
    try:
        return cast(Framework, import_module(f"{__name__}.{module}").Runtime(graph.inputs, graph.source))
    except Exception as error:  # Whatever another project's loader raises.
        raise Unavailable(f"{package} cannot load it: {error}") from error
