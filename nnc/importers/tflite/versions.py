"""Reading every version of the schema as the newest.

Version 1 added the version number and subgraphs, 2 renumbered the operators, and 3 moved constants into a table of
buffers and added the file identifier. Fields have otherwise kept their places, so today's bindings read the rest.
"""

from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from nnc.importers.tflite.schema import BUILTINS, circle
from nnc.ir import limits

NEWEST_VERSION = 3

# In the order of their codes before version 2, under today's names.
_FIRST_OPERATORS = """CUSTOM CONV_2D DEPTHWISE_CONV_2D CONCAT_EMBEDDINGS LSH_PROJECTION TANH RELU AVERAGE_POOL_2D
    MAX_POOL_2D L2_POOL_2D LOGISTIC SVDF RNN RELU6 EMBEDDING_LOOKUP FULLY_CONNECTED HASHTABLE_LOOKUP SOFTMAX
    CONCATENATION LSTM ADD L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION RESIZE_BILINEAR CALL RESHAPE SKIP_GRAM
    SPACE_TO_DEPTH"""
_NEW_CODES = {old: getattr(BUILTINS, name) for old, name in enumerate(_FIRST_OPERATORS.split())}


def version_of(root: Any) -> int:
    """Of a file without an identifier. Version 0 has its tensors' offset there, which is at least 4."""
    first_field = int(root.Version())
    return 0 if first_field > NEWEST_VERSION else max(first_field, 1)


def unpacked(root: Any, version: int) -> Any:
    """The file's tables as objects. A wrong offset raises whatever it does in the bindings."""
    graphs, operators_field = (_tables(root._tab, 2), 3) if version else ([root._tab], 4)
    # Subgraphs may share their tables, so a small file can hold any number of them.
    limits.require_steps(sum(_length(graph, field) for graph in graphs for field in (0, operators_field)))
    if version == NEWEST_VERSION:
        model = circle.Model.ModelT.InitFromObj(root)
    else:
        model = circle.Model.ModelT()
        model.operatorCodes = [_operator_code(code, version) for code in _tables(root._tab, 1 if version else 3)]
    if version < NEWEST_VERSION:
        model.subgraphs = [_subgraph(model, graph, operators_field) for graph in graphs]
    for graph, table in zip(model.subgraphs or (), graphs, strict=True):
        for operator, stored in zip(graph.operators or (), _tables(table, operators_field), strict=True):
            if operator.builtinOptionsType == circle.BuiltinOptions.BuiltinOptions.ResizeBilinearOptions:
                _pass_size_as_operand(model, graph, operator, _view("Operator", stored).BuiltinOptions())
    return model


def _operator_code(table: Table, version: int) -> Any:
    code = _object("OperatorCode", table)
    if version < 2:
        code.deprecatedBuiltinCode = _NEW_CODES[code.deprecatedBuiltinCode]
    return code


def _subgraph(model: Any, table: Table, operators_field: int) -> Any:
    graph, view = circle.SubGraph.SubGraphT(), _view("SubGraph", table)
    graph.inputs = [view.Inputs(k) for k in range(view.InputsLength())]
    graph.outputs = [view.Outputs(k) for k in range(view.OutputsLength())]
    graph.operators = [_object("Operator", operator) for operator in _tables(table, operators_field)]
    graph.tensors = []
    for stored in _tables(table, 0):
        tensor, data = _object("Tensor", stored), stored.Offset(_slot(2))
        tensor.buffer = _new_buffer(model, stored.GetVectorAsNumpy(number_types.Uint8Flags, data)) if data else 0
        graph.tensors.append(tensor)
    return graph


def _pass_size_as_operand(model: Any, graph: Any, resize: Any, options: Table | None) -> None:
    """Until early in version 3, the size was two options, which the bindings no longer have."""
    if options is not None and len(resize.inputs) == 1:
        size = np.array([options.GetSlot(_slot(field), 0, number_types.Int32Flags) for field in (0, 1)], np.int32)
        tensor = circle.Tensor.TensorT()
        tensor.shape, tensor.type = [2], circle.TensorType.TensorType.INT32
        tensor.buffer = _new_buffer(model, size.view(np.uint8))
        resize.inputs = [int(resize.inputs[0]), len(graph.tensors or ())]
        graph.tensors = [*(graph.tensors or ()), tensor]


def _new_buffer(model: Any, data: Any) -> int:
    model.buffers = model.buffers or [circle.Buffer.BufferT()]  # The first stands for no data.
    model.buffers.append(circle.Buffer.BufferT())
    model.buffers[-1].data = data
    return len(model.buffers) - 1


def _slot(field: int) -> int:
    return 4 + 2 * field


def _length(parent: Table, field: int) -> int:
    """Of a vector of tables."""
    length = int(parent.VectorLen(offset)) if (offset := parent.Offset(_slot(field))) else 0
    if 4 * length > len(parent.Bytes):
        raise IndexError("a vector is longer than the file")
    return length


def _tables(parent: Table, field: int) -> list[Table]:
    if not (length := _length(parent, field)):
        return []
    start = parent.Vector(parent.Offset(_slot(field)))
    return [Table(parent.Bytes, parent.Indirect(start + 4 * k)) for k in range(length)]


def _view(name: str, table: Table) -> Any:
    view = getattr(getattr(circle, name), name)()
    view.Init(table.Bytes, table.Pos)
    return view


def _object(name: str, table: Table) -> Any:
    return getattr(getattr(circle, name), name + "T").InitFromObj(_view(name, table))
