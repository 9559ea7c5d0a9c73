"""ONNX Runtime, with its graph optimisations off."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from nnc.ir import Array, Port, Source
from nnc.verification.frameworks.framework import Framework, layers_between
from nnc.verification.frameworks.onnx_saturation import avoid_saturation

_FATAL_ONLY = 4


class Runtime(Framework):
    name = f"ONNX Runtime {onnxruntime.__version__}"

    def __init__(self, inputs: Sequence[Port], source: Source) -> None:
        super().__init__(inputs, source)
        self._model = onnx.load(source.path, format="protobuf")
        graph = self._model.graph
        avoid_saturation(graph)
        self.tensors = {name for node in graph.node for name in node.output if name}
        types = {t.data_type for t in graph.initializer} | {i.type.tensor_type.elem_type for i in graph.input}
        self.computes_in_float16 = onnx.TensorProto.FLOAT16 in types

    def _run(self, feeds: Mapping[str, Array], outputs: Sequence[str], runs: int) -> list[Array]:
        """An ONNX model keeps no state, so every run is like the first."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = 1
        model = self._cut(feeds, outputs).SerializeToString()
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return [np.asarray(result) for result in session.run(list(outputs), dict(feeds))]

    def _cut(self, feeds: Mapping[str, Array], outputs: Sequence[str]) -> onnx.ModelProto:
        """The model with these inputs and outputs, and without the shapes that held for its old ones."""
        whole = self._model.graph
        nodes = layers_between(feeds, outputs, whole.node, _reads, lambda node: filter(None, node.output))
        stored = [tensor for tensor in whole.initializer if tensor.name not in feeds]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(nodes, "cut", inputs, results, stored, sparse_initializer=whole.sparse_initializer)
        for node in graph.node:  # A cut may feed one of a node's several outputs.
            node.output[:] = [f"{name} (replaced)" if name in feeds else name for name in node.output]
        return onnx.ModelProto(
            ir_version=max(self._model.ir_version, 4),  # Before 4, every initializer also had to be an input.
            opset_import=self._model.opset_import,
            functions=self._model.functions,
            graph=graph,
        )


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and whatever its subgraphs may capture."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
        yield from (output.name for output in attribute.g.output)
