"""Converters on complex tensors. Between layers, such a tensor is its real and imaginary parts, stacked as [2, ...]."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from nnc import ops
from nnc.importers.operands import cast, integers
from nnc.importers.source import Converter
from nnc.ir import Array, DType, Value, constant, fixed
from nnc.ops.complex import Complex, fft, inverse_fft, inverse_real_fft, real_fft


def stored(values: Array, name: str = "") -> Value:
    """A constant, complex or not."""
    return constant(np.stack([values.real, values.imag]) if values.dtype.kind == "c" else values, name=name)


def by_parts(linear: Converter, is_complex: Sequence[bool]) -> Converter:
    """A move or a sum, which treats both parts alike. `is_complex` tells the data from the indices and the axes."""

    @functools.wraps(linear)
    def convert(*operands: Value, **attributes: object) -> list[Value]:
        real, imaginary = (linear(*_part(operands, is_complex, k), **attributes) for k in range(2))
        pairs = zip(*([x] if isinstance(x, Value) else x for x in (real, imaginary)), strict=True)
        return [Complex(*pair).stacked() for pair in pairs]

    return convert


def of_real_part(measure: Converter, is_complex: Sequence[bool]) -> Converter:
    """An operator that reads only its operands' shapes."""
    return functools.wraps(measure)(lambda *operands, **options: measure(*_part(operands, is_complex, 0), **options))


def _part(operands: Sequence[Value], is_complex: Sequence[bool], index: int) -> list[Value]:
    flagged = zip(operands, is_complex, strict=False)
    return [ops.squeeze(ops.slice_axes(x, {0: slice(index, index + 1)}), [0]) if flag else x for x, flag in flagged]


def arithmetic(function: Callable[..., Complex]) -> Converter:
    return lambda *operands: function(*map(Complex.unstacked, operands)).stacked()


def joined(real: Value, imaginary: Value) -> Value:
    shape = ops.Add(real, imaginary).shape
    return Complex(ops.broadcast_to(real, shape), ops.broadcast_to(imaginary, shape)).stacked()


def converted(x: Value, is_complex: bool, dtype: DType) -> Value:
    """A cast. To a real type, it drops the imaginary part."""
    z = Complex.unstacked(x) if is_complex else Complex.of_real(x)
    return cast(z.stacked(), np.finfo(dtype).dtype) if dtype.kind == "c" else cast(z.real, dtype)


def transform(x: Value, rank: int, inverse: bool) -> Value:
    """Over the last `rank` axes, as are the others."""
    z = Complex.unstacked(x)
    ops.require(z.real.rank >= rank, f"it needs {rank} axes to transform")
    for axis in range(-rank, 0):
        z = (inverse_fft if inverse else fft)(z, fixed(z.real.shape[axis]), axis)
    return z.stacked()


def real_transform(x: Value, lengths: Value, rank: int) -> Value:
    *outer, last = integers(lengths, "lengths", rank)
    z = real_fft(x, last)
    for axis, length in enumerate(outer, start=-rank):
        z = fft(z, length, axis)
    return z.stacked()


def inverse_real_transform(x: Value, lengths: Value, rank: int) -> Value:
    *outer, last = integers(lengths, "lengths", rank)
    z = Complex.unstacked(x)
    for axis, length in enumerate(outer, start=-rank):
        z = inverse_fft(z, length, axis)
    return inverse_real_fft(z, last)
