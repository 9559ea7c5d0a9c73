"""On x86 without VNNI, ONNX Runtime sums uint8 times int8 in 16 bits, which overflow. Two uint8 factors are safe."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# The position of the left factor's zero point, or None where the operator quantizes that factor to uint8 itself.
# Then the positions of each right factor and its zero point.
_PRODUCTS: dict[str, tuple[int | None, list[tuple[int, int]]]] = {
    "DynamicQuantizeLSTM": (None, [(1, 9), (2, 11)]),
    "DynamicQuantizeMatMul": (None, [(1, 3)]),
    "MatMulInteger": (2, [(1, 3)]),
    "MatMulIntegerToFloat": (4, [(1, 5)]),
    "QGemm": (2, [(3, 5)]),
    "QLinearConv": (2, [(3, 5)]),
    "QLinearMatMul": (2, [(3, 5)]),
}


def avoid_saturation(graph: onnx.GraphProto) -> None:
    """Adds 128 to each such int8 factor and to its zero point."""
    signed = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.INT8}
    signed |= {port.name for port in graph.input if port.type.tensor_type.elem_type == TensorProto.INT8}
    for number, node in reversed(list(enumerate(graph.node))):
        left_zero, factors = _PRODUCTS.get(node.op_type, (None, []))
        names = dict(enumerate(node.input))
        if left_zero is not None and signed.intersection([names.get(0), names.get(left_zero)]):
            continue
        for positions in (pair for pair in factors if signed.intersection(map(names.get, pair))):
            node.input.extend([""] * (max(positions) + 1 - len(node.input)))
            for k in positions:
                node.input[k] = f"operand {k} of node {number}, unsigned"
                for step in reversed(list(_plus_128(names.get(k), node.input[k]))):
                    graph.node.insert(number, step)


def _plus_128(operand: str | None, result: str) -> Iterator[onnx.NodeProto]:
    """An omitted zero point is 0."""
    half, wide, total = (f"{result} ({step})" for step in ("half", "wide", "total"))
    yield helper.make_node("Constant", [], [half], value=numpy_helper.from_array(np.array(128, np.int32)))
    if operand:
        yield helper.make_node("Cast", [operand], [wide], to=TensorProto.INT32)
        yield helper.make_node("Add", [wide, half], [total])
    yield helper.make_node("Cast", [total if operand else half], [result], to=TensorProto.UINT8)
