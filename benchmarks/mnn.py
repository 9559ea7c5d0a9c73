"""MNN, through its native modules alone: its Python front end installs and calls a logging service."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from benchmarks.processes import output_of, python_module

Array = npt.NDArray[Any]

_FOLDER = tempfile.TemporaryDirectory(prefix="nnc-mnn-")


@cache
def converted(model: Path, shapes: tuple[tuple[int, ...], ...]) -> Path:
    """In another process, because the converter brings its own protobuf."""
    path = Path(tempfile.mkdtemp(dir=_FOLDER.name), f"{model.stem}.mnn")
    source = _with_shapes(model, shapes, path.with_suffix(".onnx")) if model.suffix == ".onnx" else model.absolute()
    flags = "--framework", model.suffix[1:].upper(), "--modelFile", source, "--MNNModel", path, "--keepInputFormat=1"
    printed = output_of(python_module("mnn", *flags), f"convert {model.name} for MNN")
    if not path.exists():
        raise ValueError(printed.strip().rpartition("\n")[2])
    path.with_suffix(".json").write_text(json.dumps(_port_names(model)))
    return path


def _with_shapes(model: Path, shapes: Sequence[tuple[int, ...]], copy: Path) -> Path:
    """So that a crash over the shapes, as on the detector's Resize, ends the converter's process and not this one."""
    import onnx

    proto, by_name = onnx.load(model), dict(zip(_port_names(model)[0], shapes, strict=True))
    for port in proto.graph.input:
        for dim, extent in zip(port.type.tensor_type.shape.dim, by_name.get(port.name, ()), strict=False):
            dim.dim_value = extent
    onnx.save(proto, copy)
    return copy


def _port_names(model: Path) -> list[list[str]]:
    """The inputs and the outputs in the file's order. MNN sorts them."""
    if model.suffix == ".onnx":
        import onnx

        graph = onnx.load(model, load_external_data=False).graph
        stored = {tensor.name for tensor in graph.initializer}
        return [[port.name for port in graph.input if port.name not in stored], [port.name for port in graph.output]]
    from ai_edge_litert.interpreter import Interpreter

    file = Interpreter(model_path=str(model))
    return [[port["name"] for port in ports] for ports in (file.get_input_details(), file.get_output_details())]


def open_model(
    mnn: Any, model: Path, inputs: Sequence[Array], threads: int
) -> tuple[Callable[[], object], Callable[[], list[Array]]]:
    interpreter = mnn.Interpreter(str(model))
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    taken, returned = json.loads(model.with_suffix(".json").read_text())
    ports = [
        (interpreter.getSessionInput(session, name), array.astype(np.int32) if array.dtype == np.int64 else array)
        for name, array in zip(taken, inputs, strict=True)
    ]
    for port, array in ports:
        interpreter.resizeTensor(port, array.shape)
    interpreter.resizeSession(session)

    def on_host(port: Any, array: Array) -> Any:
        return mnn.Tensor(array.shape, port.getDataType(), array, port.getDimensionType())

    given = [(port, on_host(port, array)) for port, array in ports]

    def run() -> None:
        for port, tensor in given:  # A run reuses their memory.
            port.copyFrom(tensor)
        interpreter.runSession(session)

    def result(name: str) -> Array:
        port = interpreter.getSessionOutput(session, name)
        port.copyToHostTensor(tensor := on_host(port, np.zeros(port.getShape(), np.float32)))
        return np.array(tensor.getNumpyData())

    return run, lambda: list(map(result, returned))


if __name__ == "__main__":
    import sys
    from contextlib import chdir

    import _tools

    with chdir(_FOLDER.name):  # It keeps a scratch file of a fixed name in the current folder.
        _tools.mnnconvert(sys.argv)
