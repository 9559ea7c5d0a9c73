"""The graph IR: typed dataflow with static shapes. The operators themselves are in `nnc.ops`."""

from nnc.ir.binding import Arrays, Port, bind_inputs, ports_by_name
from nnc.ir.builder import DivisionByZero, Op, Operand, Output, constant, placeholder
from nnc.ir.evaluation import evaluate_graph, trace_graph
from nnc.ir.extents import ALIGNMENT, aligned, divide_up, round_up
from nnc.ir.graph import Graph, Source, Variable
from nnc.ir.nested import Nested, all_nodes, bodies_of
from nnc.ir.node import Node, Value, topological_order
from nnc.ir.printer import format_graph
from nnc.ir.saved_state import StateFormat, saved_bytes
from nnc.ir.types import BOOL, FLOAT16, FLOAT32, INT32, INT64, Array, DType, Quantization, Shape, TensorType
from nnc.ir.verifier import verify_graph

__all__ = [
    "ALIGNMENT",
    "BOOL",
    "FLOAT16",
    "FLOAT32",
    "INT32",
    "INT64",
    "Array",
    "Arrays",
    "DType",
    "DivisionByZero",
    "Graph",
    "Nested",
    "Node",
    "Op",
    "Operand",
    "Output",
    "Port",
    "Quantization",
    "Shape",
    "Source",
    "StateFormat",
    "TensorType",
    "Value",
    "Variable",
    "aligned",
    "all_nodes",
    "bind_inputs",
    "bodies_of",
    "constant",
    "divide_up",
    "evaluate_graph",
    "format_graph",
    "placeholder",
    "ports_by_name",
    "round_up",
    "saved_bytes",
    "topological_order",
    "trace_graph",
    "verify_graph",
]
