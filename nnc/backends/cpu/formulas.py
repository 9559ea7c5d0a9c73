"""Formulas as C++ structs, for vectors or for single elements of any type."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.backends.cpp import FLOAT16_HEADER, Constant, Instance, Method, Struct, element_type, literal, struct
from nnc.backends.kernel import Pitches
from nnc.backends.layer import Layer
from nnc.errors import Unsupported
from nnc.ir import FLOAT16, FLOAT32, DType, TensorType
from nnc.passes.float16 import fits_float16

# Functions of a few instructions. Any other costs about as much as an exponential.
_SHORT = {ops.Add, ops.Sub, ops.Mul, ops.Max, ops.Min, ops.PRelu, ops.Neg, ops.Abs, ops.Less, ops.LessEqual, ops.Where}
_LONG_INSTRUCTIONS = 16
_MOST_SHORT_INSTRUCTIONS = 6
_INTEGER_INSTRUCTIONS = {ops.Cast: 0, ops.PrecisionCast: 0, ops.Dequantize: 2, ops.Requantize: 3, ops.Lookup: 8}
_ON_HALVES = {ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min, ops.PRelu}
_LEAST_SIGMOID_OPERAND = np.float32(-87)  # Below it an exponential overflows, harmlessly but for float16's watch.


def instructions(formula: ops.Formula) -> int:
    return sum(
        1 if step.op in _SHORT else _INTEGER_INSTRUCTIONS.get(type(step.op), _LONG_INSTRUCTIONS)
        for step in formula.steps
    )


def is_short(formula: ops.Formula) -> bool:
    return instructions(formula) <= _MOST_SHORT_INSTRUCTIONS


def vector_formula(formula: ops.Formula, *more: Method) -> Struct:
    """On floats."""
    operands = [_Term(f"x[{k}]", FLOAT32) for k in range(formula.arity)]
    apply = Method("NNC_INLINE nnc::Floats apply(const nnc::Floats* x)", _VectorBody().of(formula, operands))
    return struct("Formula", apply, *more, arity=formula.arity, is_short=is_short(formula))


def typed_formula(
    formula: ops.Formula | None, dtypes: Sequence[DType], per_pixel: Collection[int] = ()
) -> Instance | Struct | str:
    """On vectors of any types that they can hold, as cpp_runtime/kernels/elements.h takes it."""
    result = formula.infer(*(TensorType((), dtype) for dtype in dtypes)).dtype if formula else dtypes[0]
    if FLOAT16 in (result, *dtypes):
        return _float16_formula(formula, result, dtypes)
    if {result, *dtypes} == {FLOAT32}:
        return vector_formula(formula) if formula else "nnc::NoFormula"
    inner: Struct | str = "nnc::NoFormula"
    if formula:
        spellings = [
            f"nnc::bit_cast<nnc::Floats>(x[{k}])" if dtype == FLOAT32 else f"x[{k}]" for k, dtype in enumerate(dtypes)
        ]
        body = _VectorBody().of(formula, [*map(_Term, spellings, dtypes)])
        apply = Method("NNC_INLINE auto apply(const nnc::Ints* x)", body)
        inner = struct("Formula", apply, arity=formula.arity, is_short=is_short(formula))
    types = ("nnc::PerPixel" if k in per_pixel else element_type(dtype) for k, dtype in enumerate(dtypes))
    return Instance("Typed", "kernels/elements.h", (inner, element_type(result), *types))


def _float16_formula(formula: ops.Formula | None, result: DType, dtypes: Sequence[DType]) -> Instance:
    """Loads and stores do its casts. Plain arithmetic on float16 tensors needs none."""
    if formula is None:
        return Instance("OnHalves", FLOAT16_HEADER, ("nnc::NoFormula",))

    def spelled(vector: str, operand: str, body: _VectorBody) -> Struct:
        operands = [_Term(operand.format(k), FLOAT32) for k in range(formula.arity)]
        apply = Method(f"NNC_INLINE auto apply(const nnc::{vector}* x)", body.of(formula, operands))
        return struct("Formula", apply, arity=formula.arity, is_short=is_short(formula))

    if FLOAT32 in (result, *dtypes):
        types = ("nnc::HalfAsFloat" if dtype == FLOAT16 else "float" for dtype in (result, *dtypes))
        inner = spelled("Ints", "nnc::bit_cast<nnc::Floats>(x[{}])", _WidenedBody())
        return Instance("Typed", "kernels/elements.h", (inner, *types))
    steps = [step for step in formula.steps if not isinstance(step.op, ops.PrecisionCast)]
    literals = (x.array for step in steps for x in step.arguments if isinstance(x, ops.Literal))
    if all(step.op in _ON_HALVES for step in steps) and all(map(fits_float16, literals)):
        return Instance("OnHalves", FLOAT16_HEADER, (spelled("Halves", "x[{}]", _HalvesBody()),))
    widened = Instance("InFloats", FLOAT16_HEADER, (spelled("Floats", "x[{}]", _WidenedBody()),))
    return Instance("OnHalves", FLOAT16_HEADER, (widened,))


def scalar_formula(formula: ops.Formula, dtypes: Sequence[DType], *more: Method) -> Struct:
    operands = [_Term(f"x{k}", dtype) for k, dtype in enumerate(dtypes)]
    parameters = ", ".join(f"[[maybe_unused]] {element_type(x.dtype)} {x.text}" for x in operands)
    apply = Method(f"NNC_INLINE auto apply({parameters})", _ScalarBody().of(formula, operands))
    return struct("Formula", apply, *more)


class _Term(NamedTuple):
    text: str
    dtype: DType
    is_number: bool = False  # A constant other than NaN.
    is_saturated: bool = True  # Otherwise an 8-bit value may lie outside its type's range.


class _ScalarBody:
    """The statements of a formula's function."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def of(self, formula: ops.Formula, operands: list[_Term]) -> tuple[str, ...]:
        def step(op: ops.Pointwise, arguments: list[_Term]) -> _Term:
            if not isinstance(op, ops.Cast) and FLOAT16 in (x.dtype for x in arguments):
                raise Unsupported(f"{op} on float16 cannot be compiled", "cast to float32 first, as the importers do")
            return self.step(op, arguments, op.result_types([TensorType((), x.dtype) for x in arguments])[0].dtype)

        result = formula.trace(operands, self.constant, step)
        return (*self.lines, f"return {result.text};")

    def constant(self, value: ops.Literal) -> _Term:
        return _Term(literal(value.array), value.dtype, not np.isnan(value.array))

    def step(self, op: ops.Pointwise, arguments: list[_Term], dtype: DType) -> _Term:
        function = f"cast<{element_type(dtype)}>" if isinstance(op, ops.Cast) else f"scalar::{_name(op)}"
        return self.call(function, arguments, dtype)

    def call(self, function: str, arguments: Sequence[_Term], dtype: DType) -> _Term:
        name = f"t{len(self.lines)}"
        self.lines.append(f"const auto {name} = nnc::{function}({', '.join(x.text for x in arguments)});")
        return _Term(name, dtype)


class _VectorBody(_ScalarBody):
    def constant(self, value: ops.Literal) -> _Term:
        term = super().constant(value)
        return term._replace(text=f"nnc::{'splat' if value.dtype == FLOAT32 else 'splat_as'}({term.text})")

    def step(self, op: ops.Pointwise, arguments: list[_Term], dtype: DType) -> _Term:
        if arguments[-1].dtype != FLOAT32:
            return self._on_integers(op, arguments, dtype)
        if op in (ops.Max, ops.Min) and any(x.is_number for x in arguments):
            bounded = sorted(arguments, key=lambda x: x.is_number)
            return self.call("at_least" if op == ops.Max else "at_most", bounded, dtype)
        return self.call(f"vector::{_name(op)}", arguments, dtype)

    def _on_integers(self, op: ops.Pointwise, arguments: list[_Term], dtype: DType) -> _Term:
        """Saturation waits until it matters, since the store at the end does it for nothing."""
        if op in (ops.Max, ops.Min):
            result = self.call(f"integers::{_name(op)}", arguments, dtype)
            return result._replace(is_saturated=all(x.is_saturated for x in arguments))
        if isinstance(op, ops.Lookup):
            return self._lookup(op, *arguments)
        arguments = [
            x if x.is_saturated else self.call(f"integers::saturate<{element_type(x.dtype)}>", [x], x.dtype)
            for x in arguments
        ]
        if isinstance(op, ops.Cast):
            return self.call("to_floats", arguments, dtype) if dtype == FLOAT32 else arguments[0]._replace(dtype=dtype)
        result = self.call(f"integers::{_name(op)}", arguments, dtype)
        return result._replace(is_saturated=dtype not in ops.BYTES)

    def _lookup(self, op: ops.Lookup, x: _Term) -> _Term:
        """It saturates its operand itself."""
        table, steps = f"table{len(self.lines)}", np.frombuffer(op.table, op.dtype).astype(int) - np.iinfo(op.dtype).min
        rows = (", ".join(map(str, row)) + "," for row in steps.reshape(-1, 16))
        self.lines += [f"alignas(64) static const uint8_t {table}[] = {{", *(f"    {row}" for row in rows), "};"]
        function = f"integers::lookup<{element_type(x.dtype)}, {element_type(op.dtype)}>"
        return self.call(function, [_Term(table, op.dtype), x], op.dtype)


class _WidenedBody(_VectorBody):
    def step(self, op: ops.Pointwise, arguments: list[_Term], dtype: DType) -> _Term:
        if isinstance(op, ops.PrecisionCast):
            return arguments[0]
        if op == ops.Sigmoid:
            bound = self.constant(ops.Literal.of(np.asarray(_LEAST_SIGMOID_OPERAND)))
            arguments = [self.call("at_least", [*arguments, bound], dtype)]
        return super().step(op, arguments, dtype)


class _HalvesBody(_WidenedBody):
    def constant(self, value: ops.Literal) -> _Term:
        return super().constant(value)._replace(text=f"nnc::splat_like(x[0], {literal(value.array)})")


def _name(op: ops.Pointwise) -> str:
    return op.name if isinstance(op, ops.Function) else op.kind.lower()


def epilogue_type(layer: Layer) -> Instance | Struct | str:
    (core,) = layer.op.result_types([x.type for x in layer.inputs])
    per_pixel = [k for k, x in enumerate(layer.operands, start=1) if layer.is_per_pixel(x)]
    return typed_formula(layer.epilogue, [core.dtype, *(x.dtype for x in layer.operands)], per_pixel)


def epilogue_geometry(layer: Layer, pitch: Pitches) -> dict[str, Constant]:
    return {"out_pitch": pitch(layer.output), "operand_pitch": layer.operand_pitches(pitch) or (0,)}
