"""The graph IR: typed dataflow with static shapes. The operators themselves are in `nnc.ops`."""

from nnc.ir.binding import Arrays, Port, bind_inputs
from nnc.ir.builder import Op, Operand, Output, constant, placeholder
from nnc.ir.graph import Graph, Source
from nnc.ir.node import Node, Value, topological_order
from nnc.ir.printer import format_graph
from nnc.ir.types import BOOL, FLOAT16, FLOAT32, INT32, INT64, Array, DType, Quantization, Shape, TensorType
from nnc.ir.verifier import verify_graph

__all__ = [
    "BOOL",
    "FLOAT16",
    "FLOAT32",
    "INT32",
    "INT64",
    "Array",
    "Arrays",
    "DType",
    "Graph",
    "Node",
    "Op",
    "Operand",
    "Output",
    "Port",
    "Quantization",
    "Shape",
    "Source",
    "TensorType",
    "Value",
    "bind_inputs",
    "constant",
    "format_graph",
    "placeholder",
    "topological_order",
    "verify_graph",
]
