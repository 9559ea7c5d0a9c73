"""Fourier transforms, and the operators that take or give complex tensors."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from nnc.errors import Unsupported
from nnc.importers.source import Converter
from nnc.importers.tf_common import complex as parts
from nnc.ir import Value
from nnc.ops.complex import Complex

_PASS_THROUGH = (
    "EnsureShape Identity Merge PlaceholderWithDefault PreventGradient RefSwitch Snapshot StopGradient Switch"
)
_SHAPE_ONLY = "Rank Shape ShapeN Size"
_LINEAR = """Add AddN AddV2 BroadcastTo Concat ConcatV2 Cumsum ExpandDims Fill Gather GatherNd GatherV2 Mean
    MirrorPad Neg Pack Pad PadV2 Reshape ReverseV2 Select SelectV2 Slice Split SplitV Squeeze StridedSlice Sub Sum
    Tile Transpose Unpack ZerosLike"""
_ARITHMETIC: dict[str, Callable[..., Complex]] = {
    "Div": operator.truediv,
    "Exp": Complex.exp,
    "Mul": operator.mul,
    "RealDiv": operator.truediv,
    "Square": lambda z: z * z,
}


def _real_result(function: Callable[[Complex], Value]) -> Converter:
    return lambda z, *, Tout: function(Complex.unstacked(z))


def _transforms(rank: int, suffix: str) -> dict[str, Converter]:
    return {
        f"FFT{suffix}": lambda z: parts.transform(z, rank, inverse=False),
        f"IFFT{suffix}": lambda z: parts.transform(z, rank, inverse=True),
        f"RFFT{suffix}": lambda x, lengths, *, Tcomplex: parts.real_transform(x, lengths, rank),
        f"IRFFT{suffix}": lambda z, lengths, *, Treal: parts.inverse_real_transform(z, lengths, rank),
    }


CONVERTERS: dict[str, Converter] = {
    **_transforms(1, ""),
    **_transforms(2, "2D"),
    **_transforms(3, "3D"),
    "Angle": _real_result(Complex.angle),
    "Complex": lambda real, imaginary, *, Tout: parts.joined(real, imaginary),
    "ComplexAbs": _real_result(Complex.magnitude),
    "Conj": parts.arithmetic(Complex.conjugate),
    "Imag": _real_result(lambda z: z.imaginary),
    "Real": _real_result(lambda z: z.real),
}


def on_complex_tensors(op: str, converter: Converter, is_complex: Sequence[bool]) -> Converter:
    """What takes the place of `converter` where a result is complex, or the operands that `is_complex` marks."""
    if op in CONVERTERS or op in _PASS_THROUGH.split():
        return converter
    if op in _SHAPE_ONLY.split():
        return parts.of_real_part(converter, is_complex)
    if op in _LINEAR.split():
        return parts.by_parts(converter, is_complex)
    if op in _ARITHMETIC:
        return parts.arithmetic(_ARITHMETIC[op])
    if op == "Cast":
        return lambda x, *, DstT: parts.converted(x, is_complex[0], np.dtype(DstT))
    raise Unsupported("nnc does not compute it on complex tensors", "spell it on tf.math.real and tf.math.imag")
