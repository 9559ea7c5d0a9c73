"""Complex arithmetic and transforms, spelled in operators on the real and the imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from nnc.ir import Array, Value, constant
from nnc.ops.checks import normalize_axis, require
from nnc.ops.elementwise import Abs, Add, Atan2, Cos, Div, Equal, Exp, Max, Min, Mul, Neg, Sin, Sqrt, Sub, Where
from nnc.ops.fourier import FFT, InverseRealFFT, RealFFT
from nnc.ops.shaping import broadcast_to, concat, pad, slice_axes, squeeze, transpose, unsqueeze


@dataclass(frozen=True)
class Complex:
    real: Value
    imaginary: Value

    @staticmethod
    def of_real(x: Value) -> Complex:
        return Complex(x, broadcast_to(constant(0, x.dtype), x.shape))

    @staticmethod
    def of_array(z: Array) -> Complex:
        return Complex(constant(z.real), constant(z.imag))

    @staticmethod
    def unstacked(parts: Value, axis: int = 0) -> Complex:
        require(parts.rank > 0 and parts.shape[axis] == 2, f"{parts.type} does not hold complex numbers")
        return Complex(*(squeeze(slice_axes(parts, {axis: slice(k, k + 1)}), [axis]) for k in range(2)))

    def stacked(self, axis: int = 0) -> Value:
        """Both parts in one tensor, along a new axis."""
        return concat([unsqueeze(self.real, [axis]), unsqueeze(self.imaginary, [axis])], axis)

    def map(self, linear: Callable[[Value], Value]) -> Complex:
        return Complex(linear(self.real), linear(self.imaginary))

    def conjugate(self) -> Complex:
        return Complex(self.real, Neg(self.imaginary))

    def __mul__(self, other: Complex) -> Complex:
        a, b, c, d = self.real, self.imaginary, other.real, other.imaginary
        return Complex(Sub(Mul(a, c), Mul(b, d)), Add(Mul(a, d), Mul(b, c)))

    def __truediv__(self, other: Complex) -> Complex:
        magnitude = other.magnitude()
        direction = other.conjugate().map(lambda part: Div(part, magnitude))
        return (self * direction).map(lambda part: Div(part, magnitude))

    def magnitude(self) -> Value:
        """Scaled by the larger part, whose square might overflow or vanish."""
        a, b = Abs(self.real), Abs(self.imaginary)
        larger, smaller = Max(a, b), Min(a, b)
        ratio = Where(Equal(larger, smaller), 1, Div(smaller, larger))
        return Mul(larger, Sqrt(Add(Mul(ratio, ratio), 1)))

    def angle(self) -> Value:
        return Atan2(self.imaginary, self.real)

    def exp(self) -> Complex:
        magnitude = Exp(self.real)
        return Complex(Mul(magnitude, Cos(self.imaginary)), Mul(magnitude, Sin(self.imaginary)))


# As in numpy, each transform first crops its axis, or pads it with zeros, to what `length` points need.


def fft(z: Complex, length: int, axis: int = -1) -> Complex:
    moved = z.map(lambda part: _fitted(_swapped(part, axis), length))
    return Complex.unstacked(FFT(length)(moved.real, moved.imaginary)).map(lambda part: _swapped(part, axis))


def inverse_fft(z: Complex, length: int, axis: int = -1) -> Complex:
    """With the parts exchanged before and after, the forward transform runs backwards."""
    exchanged = fft(Complex(z.imaginary, z.real), length, axis)
    return Complex(exchanged.imaginary, exchanged.real).map(lambda part: Mul(part, 1 / length))


def real_fft(x: Value, length: int, axis: int = -1) -> Complex:
    spectrum = RealFFT(length)(_fitted(_swapped(x, axis), length))
    return Complex.unstacked(spectrum).map(lambda part: _swapped(part, axis))


def inverse_real_fft(z: Complex, length: int, axis: int = -1) -> Value:
    op = InverseRealFFT(length)
    moved = z.map(lambda part: _fitted(_swapped(part, axis), op.bins))
    return _swapped(op(moved.real, moved.imaginary), axis)


def _swapped(x: Value, axis: int) -> Value:
    """`axis` changes places with the last."""
    order, axis = list(range(x.rank)), normalize_axis(axis, x.rank)
    order[axis], order[-1] = order[-1], order[axis]
    return transpose(x, order)


def _fitted(x: Value, extent: int) -> Value:
    require(extent > 0, "the length of a Fourier transform must be positive")
    return pad(x, [(0, 0)] * (x.rank - 1) + [(0, extent - x.shape[-1])])
