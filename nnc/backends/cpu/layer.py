"""A node as the kernels see it."""

from collections.abc import Sequence
from typing import NamedTuple

from nnc import ops
from nnc.backends.cpp import Constant, Instance, Struct
from nnc.backends.cpu.formulas import typed_formula
from nnc.backends.kernel import Pitches
from nnc.ir import Node, Op, Value


class Layer(NamedTuple):
    """A node taken apart into its core operator and its epilogue, which most kernels treat alike."""

    node: Node
    op: Op
    inputs: Sequence[Value]
    epilogue: ops.Formula | None
    operands: Sequence[Value]

    @staticmethod
    def of(node: Node) -> "Layer":
        if not isinstance(node.op, ops.Fused):
            return Layer(node, node.op, node.inputs, None, ())
        inputs, operands = node.op.split(node.inputs)
        return Layer(node, node.op.core, inputs, node.op.epilogue, operands)

    @property
    def output(self) -> Value:
        return self.node.output

    @property
    def formula_type(self) -> Instance | Struct | str:
        (core,) = self.op.result_types([x.type for x in self.inputs])
        return typed_formula(self.epilogue, [core.dtype, *(x.dtype for x in self.operands)])

    @property
    def overwritable(self) -> tuple[Value, ...]:
        """A residual is read once, just before the element that replaces it is written."""
        return tuple(x for x in self.operands if x.type == self.output.type and x not in self.inputs)

    def epilogue_geometry(self, pitch: Pitches) -> dict[str, Constant]:
        pitches = tuple(pitch(x) if x.shape == self.output.shape else 0 for x in self.operands)
        return {"out_pitch": pitch(self.output), "operand_pitch": pitches or (0,)}
