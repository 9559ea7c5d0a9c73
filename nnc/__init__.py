"""nnc compiles a trained neural network, ahead of time, into a standalone C++ library."""

from importlib import import_module
from typing import TYPE_CHECKING

from nnc.errors import Error
from nnc.version import __version__

if TYPE_CHECKING:
    from nnc.api import compile, load, quantize
    from nnc.build.device_runtime import build_runtime
    from nnc.interpreter import Interpreter
    from nnc.ir import Graph
    from nnc.ops.custom import CustomOperator
    from nnc.package import write_package
    from nnc.passes.preprocess import Pixels
    from nnc.quantization import Calibration
    from nnc.run import Artifact
    from nnc.verification import verify

__all__ = [
    "Artifact",
    "Calibration",
    "CustomOperator",
    "Error",
    "Graph",
    "Interpreter",
    "Pixels",
    "__version__",
    "build_runtime",
    "compile",
    "load",
    "quantize",
    "verify",
    "write_package",
]

# Imported on first use, so that `nnc --help` does not wait for numpy.
_HOMES = {
    "Artifact": "nnc.run",
    "CustomOperator": "nnc.ops.custom",
    "Calibration": "nnc.quantization",
    "Graph": "nnc.ir",
    "Interpreter": "nnc.interpreter",
    "Pixels": "nnc.passes.preprocess",
    "build_runtime": "nnc.build.device_runtime",
    "compile": "nnc.api",
    "load": "nnc.api",
    "quantize": "nnc.api",
    "verify": "nnc.verification",
    "write_package": "nnc.package",
}


def __getattr__(name: str) -> object:
    if name == "onnx_backend":
        return import_module("nnc.onnx_backend")
    if name not in _HOMES:
        raise AttributeError(f"module 'nnc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
