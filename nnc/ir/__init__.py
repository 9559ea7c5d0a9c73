"""The graph IR: typed dataflow with bounded shapes. The operators themselves are in `nnc.ops`."""

from nnc.ir.binding import Arrays, Port, bind_inputs, check_sizes, ports_by_name
from nnc.ir.builder import Count, DivisionByZero, Extents, Op, Operand, Output, constant, empty, placeholder, symbolic
from nnc.ir.dims import Dim, Extent, Size, Undecided, as_extent, fixed, is_positive, least, maximum, minimum, most
from nnc.ir.extents import ALIGNMENT, aligned, divide_up, round_up
from nnc.ir.generator import GENERATOR, checked_seed, is_random
from nnc.ir.graph import Graph, Nested, Source, Variable, all_nodes, bodies_of, evaluate_graph, trace_graph
from nnc.ir.inspection import format_graph, verify_graph
from nnc.ir.node import Node, Value, topological_order
from nnc.ir.saved_state import StateFormat, saved_bytes
from nnc.ir.sizing import Sizes, at_sizes, is_sized, sizes_in
from nnc.ir.types import BOOL, FLOAT16, FLOAT32, INT32, INT64, Array, DType, Quantization, Shape, TensorType
