"""The FFT kernel takes float32, and lengths without a large prime factor; a real signal's must also be even."""

from collections.abc import Callable
from itertools import count

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import FLOAT32, Node, Value, constant, fixed, limits, round_up
from nnc.ops.complex import Complex, fft, inverse_fft
from nnc.ops.fourier import FFT, Fourier, InverseRealFFT, RealFFT
from nnc.passes.rewrite import rewrite

_RADICES = (2, 3, 5, 7)
# Up to these lengths a matrix product is faster than the kernel, and than a detour that ends in the kernel.
_SHORT, _SHORT_FOR_A_DETOUR = 48, 128
LONGEST_MATRIX = 2048


@rewrite(Fourier)
def fit_transform_to_kernel(node: Node, op: Fourier) -> Value | None:
    dtype = node.output.dtype
    has_kernel = _is_smooth(op.length) and (isinstance(op, FFT) or op.length % 2 == 0)
    if dtype != FLOAT32 and op.length > LONGEST_MATRIX:
        message = f"layer {node.name!r}: nnc transforms at most {LONGEST_MATRIX} points of {dtype}, not {op.length}"
        raise Unsupported(message, "export the model in float32")
    if dtype != FLOAT32 or op.length <= (_SHORT if has_kernel else _SHORT_FOR_A_DETOUR):
        return matrix_product(node)
    if has_kernel:
        return None
    if isinstance(op, RealFFT):
        zeros = ops.broadcast_to(constant(0, dtype), node.inputs[0].shape)
        return fft(Complex(node.inputs[0], zeros), op.length).map(_first(op.bins)).stacked()
    if isinstance(op, InverseRealFFT):
        return _inverse_through_complex(Complex(*node.inputs), op)
    return _bluestein(Complex(*node.inputs), op.length).stacked()


def _is_smooth(length: int) -> bool:
    for radix in _RADICES:
        while length % radix == 0:
            length //= radix
    return length == 1


def _first(extent: int) -> Callable[[Value], Value]:
    return lambda x: ops.slice_axes(x, {-1: slice(extent)})


def matrix_product(node: Node) -> Value:
    """The transform is linear, so its matrix is its response to a unit in each input."""
    x = ops.concat(node.inputs, -1)
    rows = ops.reshape(x, (-1, x.shape[-1]))
    (responses,) = node.op.run(np.split(np.eye(fixed(x.shape[-1]), dtype=x.dtype), len(node.inputs), axis=1))
    products = [ops.MatMul()(rows, matrix) for matrix in responses.reshape(-1, *responses.shape[-2:])]
    return ops.reshape(ops.concat(products, 0), node.output.shape)


def _inverse_through_complex(z: Complex, op: InverseRealFFT) -> Value:
    """A bin and its absent conjugate add up to twice the real part of that bin's wave."""
    is_paired = 2 * limits.arange(op.bins) % op.length != 0
    real = ops.Mul(z.real, (1 + is_paired).astype(FLOAT32))
    return inverse_fft(Complex(real, ops.Where(is_paired, ops.Mul(z.imaginary, 2), 0)), op.length).real


def _bluestein(z: Complex, length: int) -> Complex:
    """2 j k == j**2 + k**2 - (k - j)**2 makes the transform a convolution, which longer transforms compute."""
    limits.require_table(4 * length)
    size = next(filter(_is_smooth, count(round_up(2 * length, 64), 64)))
    lags = np.arange(1 - length, length)
    waves = np.zeros(size, np.complex128)
    waves[lags] = np.exp(1j * np.pi * (lags**2 % (2 * length)) / length)
    chirp, response = (Complex.of_array(x.astype(np.complex64)) for x in (waves[:length].conj(), np.fft.fft(waves)))
    return inverse_fft(fft(z * chirp, size) * response, size).map(_first(length)) * chirp
