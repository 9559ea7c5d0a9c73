"""ONNX's standard backend interface, on compiled code.

nnc needs shapes and parameter operands at compile time, so a model is compiled at its first run, and again whenever
they change. Data is never compiled in.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from nnc import api
from nnc.artifact.session import Session
from nnc.errors import Error, Unsupported
from nnc.importers.onnx.parameters import parameter_inputs
from nnc.ir import Array


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        stored = {tensor.name for tensor in model.graph.initializer}
        for info in (*model.graph.input, *model.graph.output):
            if info.type.WhichOneof("value") not in (None, "tensor_type"):
                raise Unsupported(f"{info.name!r} is not a tensor, and nnc's inputs and outputs must be")
        self._inputs = [info.name for info in model.graph.input if info.name not in stored]
        self._results = namedtupledict("Outputs", [info.name for info in model.graph.output])
        self._parameters = parameter_inputs(model)
        self._folder = TemporaryDirectory(prefix="nnc-")
        self._path = Path(self._folder.name, "model.onnx")
        onnx.save(model, self._path)
        self._compiled: tuple[object, Session] | None = None

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        arrays = self._by_name(inputs)
        constants = {name: arrays.pop(name) for name in list(arrays) if name in self._parameters}
        shapes = {name: array.shape for name, array in arrays.items()}
        key = shapes, {name: (array.shape, array.dtype, array.tobytes()) for name, array in constants.items()}
        if self._compiled is None or self._compiled[0] != key:
            graph = api.load(self._path, input_shapes=shapes, constants=constants, format="onnx")
            self._compiled = key, api.compile(graph, Path(self._folder.name, "artifact")).session()
        return self._results(*self._compiled[1].run(arrays))

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        if not isinstance(inputs, Mapping):
            given = [inputs] if isinstance(inputs, np.ndarray) else list(inputs)
            if len(given) != len(self._inputs):
                raise Error(
                    f"expected {len(self._inputs)} input(s), got {len(given)}", f"the model takes {self._inputs}"
                )
            inputs = dict(zip(self._inputs, given, strict=True))
        return {
            name: onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
            for name, value in inputs.items()
        }


class NncBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **_: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise Error(f"nnc's backend cannot run on {device}", "use the device CPU")
        return PreparedModel(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the newest."""
        names = list(filter(None, node.input))
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise Error(f"expected {len(names)} input(s), got {len(inputs)}", f"the node takes {names}")
        arrays = inputs if isinstance(inputs, Mapping) else dict(zip(names, map(np.asarray, inputs), strict=True))
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for n, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in filter(None, node.output)],
        )
        opset = helper.make_opsetid("", options.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=[opset]))
        return cls.prepare(model, device).run(arrays)


is_compatible = NncBackend.is_compatible
prepare = NncBackend.prepare
run_model = NncBackend.run_model
run_node = NncBackend.run_node
supports_device = NncBackend.supports_device
