"""The Fourier transform, and the operators that take or give complex tensors."""

from collections.abc import Sequence

from nnc.errors import Unsupported
from nnc.importers.source import Converter
from nnc.importers.tf_common import complex as parts
from nnc.importers.tflite.tensors import COMPLEX_TYPES, element_type
from nnc.ir import Value
from nnc.ops.complex import Complex

_MEASURING = "RANK SHAPE"
_MOVING = """BROADCAST_TO CONCATENATION EXPAND_DIMS GATHER PACK PAD RESHAPE SLICE SPLIT SPLIT_V SQUEEZE
    STRIDED_SLICE TILE TRANSPOSE UNPACK"""

CONVERTERS: dict[str, Converter] = {
    "COMPLEX_ABS": lambda z: Complex.unstacked(z).magnitude(),
    "IMAG": lambda z: Complex.unstacked(z).imaginary,
    "REAL": lambda z: Complex.unstacked(z).real,
    "RFFT2D": lambda x, lengths: parts.real_transform(x, lengths, rank=2),
}


def on_complex_tensors(kind: str, converter: Converter, is_complex: Sequence[bool]) -> Converter:
    """What takes the place of `converter` where a result is complex, or the operands that `is_complex` marks."""

    def cast(x: Value, *, in_data_type: int = 0, out_data_type: int = 0) -> Value:
        return parts.converted(x, is_complex[0], COMPLEX_TYPES.get(out_data_type) or element_type(out_data_type))

    if kind in CONVERTERS:
        return converter
    if kind in _MEASURING.split():
        return parts.of_real_part(converter, is_complex)
    if kind in _MOVING.split():
        return parts.by_parts(converter, is_complex)
    if kind == "MUL":
        return parts.arithmetic(Complex.__mul__)
    if kind == "CAST":
        return cast
    raise Unsupported("nnc does not compute it on complex tensors")
