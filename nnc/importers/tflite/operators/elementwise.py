"""Arithmetic, activations and conversions, and the operators on complex tensors."""

from collections.abc import Sequence

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast
from nnc.importers.source import Converter, binary, unary
from nnc.importers.tf_common import arithmetic
from nnc.importers.tf_common import complex as parts
from nnc.importers.tflite.schema import ACTIVATIONS, activate
from nnc.importers.tflite.tensors import COMPLEX_TYPES, element_type
from nnc.ir import FLOAT32, Value
from nnc.ops.checks import require_float
from nnc.ops.complex import Complex

_SHAPE_ONLY = "RANK SHAPE"
_MOVING = """BROADCAST_TO CONCATENATION EXPAND_DIMS GATHER PACK PAD RESHAPE SLICE SPLIT SPLIT_V SQUEEZE
    STRIDED_SLICE TILE TRANSPOSE UNPACK"""

_ON_COMPLEX: dict[str, Converter] = {
    "COMPLEX_ABS": lambda z: Complex.unstacked(z).magnitude(),
    "IMAG": lambda z: Complex.unstacked(z).imaginary,
    "REAL": lambda z: Complex.unstacked(z).real,
    "RFFT2D": lambda x, lengths: parts.real_transform(x, lengths, rank=2),
}


def _arithmetic(function: ops.Function) -> Converter:
    return lambda a, b, *, fused_activation_function=0: activate(function(a, b), fused_activation_function)


def _leaky_relu(x: Value, *, alpha: float = 0.0) -> Value:
    require_float(x.type)
    return ops.PRelu(x, alpha)


def _cast(x: Value, *, in_data_type: int = 0, out_data_type: int = 0) -> Value:
    return cast(x, element_type(out_data_type))


def _bitcast(x: Value, *, result_type: int) -> Value:
    dtype = element_type(result_type)
    if not (x.dtype.kind in "iu" and dtype.kind in "iu" and x.dtype.itemsize == dtype.itemsize):
        raise Unsupported(f"nnc reinterprets only integers of one width, not {x.dtype} as {dtype}")
    return cast(x, dtype)


def _convert_quantization(x: Value) -> Value:
    """Its operand was made real as it was read, and its result takes the type that the file gives it."""
    ops.require(x.dtype == FLOAT32, f"its input {x.type} has no scale")
    return x


def on_complex_tensors(kind: str, converter: Converter, is_complex: Sequence[bool]) -> Converter:
    """What takes the place of `converter` where a result is complex, or the operands that `is_complex` marks."""

    def cast_complex(x: Value, *, in_data_type: int = 0, out_data_type: int = 0) -> Value:
        return parts.converted(x, is_complex[0], COMPLEX_TYPES.get(out_data_type) or element_type(out_data_type))

    if kind in _ON_COMPLEX:
        return converter
    if kind in _SHAPE_ONLY.split():
        return parts.of_real_part(converter, is_complex)
    if kind in _MOVING.split():
        return parts.by_parts(converter, is_complex)
    if kind == "MUL":
        return parts.arithmetic(Complex.__mul__)
    if kind == "CAST":
        return cast_complex
    raise Unsupported("nnc does not compute it on complex tensors")


CONVERTERS: dict[str, Converter] = {
    "ADD": _arithmetic(ops.Add),
    "SUB": _arithmetic(ops.Sub),
    "MUL": _arithmetic(ops.Mul),
    "DIV": _arithmetic(ops.Div),
    "FLOOR_DIV": arithmetic.floor_div,
    "ROUND": unary(ops.Round),
    **{kind: unary(activation) for kind, activation in ACTIVATIONS.items()},
    "GELU": lambda x, *, approximate=False: ops.gelu(x, approximate),
    "HARD_SWISH": ops.hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "PRELU": binary(ops.PRelu),
    "RELU_0_TO_1": lambda x: ops.clip(x, 0, 1),
    **_ON_COMPLEX,
    "BITCAST": _bitcast,
    "CAST": _cast,
    "DENSIFY": lambda x: x,  # Sparse weights are expanded as they are read.
    "DEQUANTIZE": _convert_quantization,
    "QUANTIZE": _convert_quantization,
    "STABLEHLO_COMPOSITE": lambda *results: results,  # Its decomposition is written out as the file is read.
}
