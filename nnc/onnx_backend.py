"""ONNX's standard backend interface, on compiled code.

nnc needs shapes and parameter operands at compile time, so a model is compiled at its first run, and again whenever
they change. Data is never compiled in. nnc computes bfloat16 in float32, so such inputs and outputs are converted here.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from nnc import api
from nnc.errors import Error, Unsupported
from nnc.importers.onnx.parameters import parameter_inputs, separate_parameters
from nnc.ir import FLOAT32, Array
from nnc.ir.types import ELEMENT_TYPES
from nnc.run.session import Session


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        if not isinstance(model, onnx.ModelProto):
            raise Error(f"expected a ModelProto, not {type(model).__name__}", "read the model with onnx.load(path)")
        stored = {tensor.name for tensor in model.graph.initializer}
        stored |= {sparse.values.name for sparse in model.graph.sparse_initializer}
        for info in (*model.graph.input, *model.graph.output):
            if info.type.WhichOneof("value") not in (None, "tensor_type"):
                raise Unsupported(f"{info.name!r} is not a tensor, and nnc's inputs and outputs must be")
        self._inputs = [info.name for info in model.graph.input if info.name not in stored]
        self._results = namedtupledict("Outputs", [info.name for info in model.graph.output])
        self._outputs = deepcopy(list(model.graph.output))
        model = deepcopy(model)
        self._twins = separate_parameters(model)
        self._parameters = parameter_inputs(model)
        self._folder = TemporaryDirectory(prefix="nnc-")
        self._path = Path(self._folder.name, "model.onnx")
        onnx.save(model, self._path)
        self._compiled: tuple[object, Session] | None = None

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        arrays = {name: as_computed(array) for name, array in _by_name(inputs, self._inputs).items()}
        arrays |= {twin: arrays[name] for twin, name in self._twins.items() if name in arrays}
        constants = {name: arrays.pop(name) for name in list(arrays) if name in self._parameters}
        shapes = {name: array.shape for name, array in arrays.items()}
        key = shapes, {name: (array.shape, array.dtype, array.tobytes()) for name, array in constants.items()}
        if self._compiled is None or self._compiled[0] != key:
            graph = api.load(self._path, input_shapes=shapes, constants=constants, format="onnx")
            self._compiled = key, api.compile(graph, Path(self._folder.name, "artifact")).session()
        return self._results(*map(as_declared, self._compiled[1].run(arrays), self._outputs))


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
        arrays = _by_name(inputs, list(filter(None, node.input)))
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
        opsets = {node.domain: 1, "": options.get("opset_version", onnx.defs.onnx_opset_version())}
        imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
        model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=imports))
        return cls.prepare(model, device).run(arrays)


def as_computed(array: Array) -> Array:
    return array.astype(FLOAT32) if array.dtype.name == "bfloat16" else array


def as_declared(array: Array, info: onnx.ValueInfoProto) -> Array:
    code = info.type.tensor_type.elem_type
    return array.astype(onnx.helper.tensor_dtype_to_np_dtype(code)) if code == onnx.TensorProto.BFLOAT16 else array


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Array]:
    if not isinstance(inputs, Mapping):
        given = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, np.ndarray) else [inputs]
        if len(given) != len(names):
            raise Error(f"expected {len(names)} input(s), got {len(given)}", f"the inputs are {list(names)}")
        inputs = dict(zip(names, given, strict=True))
    return {name: _array(name, value) for name, value in inputs.items()}


def _array(name: str, value: Any) -> Array:
    try:
        array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    except (TypeError, ValueError):
        raise Unsupported(f"the input {name!r} is not a tensor, and nnc's inputs must be") from None
    if as_computed(array).dtype not in ELEMENT_TYPES:
        raise Unsupported(f"the input {name!r} is of {array.dtype}, which nnc does not compute with")
    return array


is_compatible = NncBackend.is_compatible
prepare = NncBackend.prepare
run_model = NncBackend.run_model
run_node = NncBackend.run_node
supports_device = NncBackend.supports_device
