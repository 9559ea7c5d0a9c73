"""Discrete Fourier transforms along the last axis.

The graph has no complex type. A complex operand is two tensors, and a complex result is one tensor [2, ...] of the
real and the imaginary parts, each of which is then a view of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnc.ir import Array, DType, Extent, Op, Shape, TensorType, most
from nnc.ops.checks import require, require_float


@dataclass(frozen=True)
class Fourier(Op):
    """A transform of `length` points."""

    length: int

    @property
    def bins(self) -> int:
        """Those of a real signal's spectrum that are not the conjugates of others."""
        return self.length // 2 + 1

    def _batch(self, extent: int, *parts: TensorType) -> Shape:
        require_float(*parts)
        fits = self.length > 0 and all(x.shape == (*parts[0].shape[:-1], extent) for x in parts)
        require(fits, f"{self} does not fit {' and '.join(map(str, parts))}")
        return parts[0].shape[:-1]

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return round(2.5 * most(result.size) * math.log2(self.length))


@dataclass(frozen=True)
class FFT(Fourier):
    def infer(self, real: TensorType, imaginary: TensorType) -> TensorType:
        return real.with_shape((2, *self._batch(self.length, real, imaginary), self.length))

    def evaluate(self, real: Array, imaginary: Array) -> Array:
        return _parts(np.fft.fft(_joined(real, imaginary)), real.dtype)


@dataclass(frozen=True)
class RealFFT(Fourier):
    def infer(self, x: TensorType) -> TensorType:
        return x.with_shape((2, *self._batch(self.length, x), self.bins))

    def evaluate(self, x: Array) -> Array:
        return _parts(np.fft.rfft(x.astype(np.float64)), x.dtype)


@dataclass(frozen=True)
class InverseRealFFT(Fourier):
    """It ignores the imaginary parts that a real signal cannot have: the first bin's, and an even length's last."""

    def infer(self, real: TensorType, imaginary: TensorType) -> TensorType:
        return real.with_shape((*self._batch(self.bins, real, imaginary), self.length))

    def evaluate(self, real: Array, imaginary: Array) -> Array:
        return np.fft.irfft(_joined(real, imaginary), self.length).astype(real.dtype)


def _joined(real: Array, imaginary: Array) -> Array:
    joined = real.astype(np.complex128)
    joined.imag = imaginary
    return joined


def _parts(z: Array, dtype: DType) -> Array:
    return np.stack([z.real, z.imag]).astype(dtype)
