"""Formulas as C++ structs, for vectors of floats or for single elements of any type."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Method, Struct, element_type, literal, struct
from nnc.backends.kernel import Pitches
from nnc.errors import Unsupported
from nnc.ir import FLOAT16, FLOAT32, DType, Node, Op, TensorType, Value

# Functions of a few instructions. Any other costs about as much as an exponential.
_SHORT = {ops.Add, ops.Sub, ops.Mul, ops.Max, ops.Min, ops.PRelu, ops.Neg, ops.Abs, ops.Less, ops.LessEqual, ops.Where}
_LONG_INSTRUCTIONS = 16
_MOST_SHORT_INSTRUCTIONS = 6


def as_formula(op: ops.Pointwise, arity: int) -> ops.Formula:
    return op if isinstance(op, ops.Formula) else ops.Formula(arity, (ops.Step(op, tuple(range(arity))),))


def instructions(formula: ops.Formula) -> int:
    return sum(1 if step.op in _SHORT else _LONG_INSTRUCTIONS for step in formula.steps)


def is_short(formula: ops.Formula) -> bool:
    return instructions(formula) <= _MOST_SHORT_INSTRUCTIONS


def vector_formula(formula: ops.Formula, *more: Method) -> Struct:
    operands = [_Term(f"x[{k}]", FLOAT32) for k in range(formula.arity)]
    apply = Method("NNC_INLINE nnc::Floats apply(const nnc::Floats* x)", _body(formula, operands, "vector"))
    return struct("Formula", apply, *more, arity=formula.arity, is_short=is_short(formula))


def scalar_formula(formula: ops.Formula, dtypes: Sequence[DType], *more: Method) -> Struct:
    operands = [_Term(f"x{k}", dtype) for k, dtype in enumerate(dtypes)]
    parameters = ", ".join(f"[[maybe_unused]] {element_type(x.dtype)} {x.text}" for x in operands)
    apply = Method(f"NNC_INLINE auto apply({parameters})", _body(formula, operands, "scalar"))
    return struct("Formula", apply, *more)


class _Term(NamedTuple):
    text: str
    dtype: DType
    is_number: bool = False  # A constant other than NaN.


def _body(formula: ops.Formula, operands: list[_Term], namespace: str) -> tuple[str, ...]:
    lines: list[str] = []

    def constant(value: ops.Literal) -> _Term:
        text = literal(value.array)
        return _Term(f"nnc::splat({text})" if namespace == "vector" else text, value.dtype, not np.isnan(value.array))

    def step(op: ops.Pointwise, arguments: list[_Term]) -> _Term:
        dtype = op.result_types([TensorType((), argument.dtype) for argument in arguments])[0].dtype
        if isinstance(op, ops.Cast):
            function = f"cast<{element_type(dtype)}>"
        elif FLOAT16 in (x.dtype for x in arguments):
            raise Unsupported(f"{op} on float16 cannot be compiled", "cast to float32 first, as the importers do")
        elif namespace == "vector" and op in (ops.Max, ops.Min) and any(x.is_number for x in arguments):
            function = "at_least" if op == ops.Max else "at_most"
            arguments = sorted(arguments, key=lambda x: x.is_number)
        else:
            function = f"{namespace}::{op.name if isinstance(op, ops.Function) else 'select'}"
        lines.append(f"const auto t{len(lines)} = nnc::{function}({', '.join(x.text for x in arguments)});")
        return _Term(f"t{len(lines) - 1}", dtype)

    result = formula.trace(operands, constant, step)
    return (*lines, f"return {result.text};")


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
    def formula_type(self) -> Struct | str:
        return vector_formula(self.epilogue) if self.epilogue else "nnc::NoFormula"

    @property
    def overwritable(self) -> tuple[Value, ...]:
        """A residual is read once, just before the element that replaces it is written."""
        return tuple(x for x in self.operands if x.shape == self.output.shape and x not in self.inputs)

    def epilogue_geometry(self, pitch: Pitches) -> dict[str, Constant]:
        pitches = tuple(pitch(x) if x.shape == self.output.shape else 0 for x in self.operands)
        return {"out_pitch": pitch(self.output), "operand_pitch": pitches or (0,)}
