"""LiteRT's own kernels, without delegates."""

from collections.abc import Mapping, Sequence

import ai_edge_litert
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnc.importers.tflite.file import OMITTED, ModelFile, builtin_code, items
from nnc.importers.tflite.model import TfliteModel
from nnc.importers.tflite.schema import BUILTINS
from nnc.ir import Array, Graph, Source
from nnc.verification.frameworks import Framework, layers_between

_MAY_ASSIGN = (BUILTINS.ASSIGN_VARIABLE, BUILTINS.CALL_ONCE, BUILTINS.IF, BUILTINS.WHILE)


class Runtime(Framework):
    name = f"LiteRT {ai_edge_litert.__version__}"

    def __init__(self, graph: Graph, source: Source) -> None:
        super().__init__(graph, source)
        self._path = source.path
        # Names may be empty or repeated in the file, so they are the importer's.
        file = ModelFile(source.path).with_signature(source.signature)
        self._subgraph, self._model = file.index, (model := TfliteModel(file))
        self._indices = dict(zip([*model.inputs, *model.outputs], [*file.inputs, *file.outputs], strict=True))
        for layer, op in zip(model.layers, file.operators, strict=True):
            self._indices.update(zip(layer.inputs + layer.outputs, items(op.inputs) + items(op.outputs), strict=True))
        self.tensors = {name for layer in model.layers for name in layer.outputs if name}

    def _fed_as(self, name: str) -> str:
        """A signature may give an input and an output the same name."""
        return self._model.input_tensor(name)

    def _run(self, feeds: Mapping[str, Array], outputs: Sequence[str], runs: int) -> list[Array]:
        fed = {self._indices[name]: array for name, array in feeds.items()}
        wanted = [self._indices[self._model.output_tensor(name)] for name in outputs]
        interpreter = Interpreter(
            model_content=self._cut(fed, wanted),
            num_threads=1,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for _ in range(runs):
            for index, array in fed.items():
                interpreter.set_tensor(index, array)
            interpreter.invoke()
        return [interpreter.get_tensor(index) for index in wanted]

    def _cut(self, fed: Mapping[int, Array], outputs: list[int]) -> bytes:
        """The model with these tensors as its inputs and outputs. LiteRT works out the other shapes again."""
        content = self._path.read_bytes()
        model = schema.ModelT.InitFromPackedBuf(content)
        graph = model.subgraphs[0] = model.subgraphs[self._subgraph]
        codes = [builtin_code(code) for code in items(model.operatorCodes)]
        effects = _MAY_ASSIGN if BUILTINS.ASSIGN_VARIABLE in codes else ()
        graph.operators = layers_between(
            {OMITTED, *fed},
            outputs,
            items(graph.operators),
            lambda op: items(op.inputs),
            lambda op: items(op.outputs),
            lambda op: codes[op.opcodeIndex] in effects,
        )
        if any(index in fed for op in graph.operators for index in items(op.outputs)):
            raise ValueError("the cut feeds only some of one operator's outputs")
        for index, array in fed.items():
            tensor = graph.tensors[index]
            tensor.shape, tensor.shapeSignature, tensor.buffer = list(array.shape), None, 0
        graph.inputs, graph.outputs, model.signatureDefs = list(fed), outputs, None
        for buffer in items(model.buffers):
            if buffer.offset > 1:  # It lies after the flatbuffer, whose size is about to change.
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
