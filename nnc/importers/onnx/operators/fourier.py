"""Fourier transforms, as products with a constant matrix. That suits the short frames of audio front ends."""

from math import prod

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.operators.common import known_int
from nnc.importers.onnx.operators.table import converts
from nnc.ir import INT32, Array, Value

_LONGEST_TRANSFORM = 2048


@converts("DFT")
def dft_by_attribute(
    x: Value, length: Value | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    axis = ops.normalize_axis(axis, x.rank)
    ops.require(axis < x.rank - 1, "its axis is that of the real and imaginary parts")
    natural = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    order = [*(k for k in range(x.rank - 1) if k != axis), axis, x.rank - 1]
    size = known_int(length, "length") if length else natural
    result = _transform(ops.transpose(x, order), size, bool(inverse), bool(onesided))
    return ops.transpose(result, map(order.index, range(x.rank)))


@converts("DFT", since=20)
def dft(
    x: Value, length: Value | None = None, axis: Value | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft_by_attribute(x, length, axis=known_int(axis, "axis") if axis else -2, inverse=inverse, onesided=onesided)


@converts("STFT")
def stft(
    x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> Value:
    x = ops.unsqueeze(x, [2]) if x.rank == 2 else x  # As PyTorch exports a real signal.
    ops.require(x.rank == 3, f"expected [batch, samples, 1 or 2], not {x.type}")
    size = known_int(length, "frame length") if length else window.size if window else x.shape[1]
    hop = known_int(step, "frame step")
    ops.require(hop > 0 and 0 < size <= x.shape[1], f"frames of {size}, every {hop} samples, do not fit {x.type}")
    frames = ops.Gather(1)(x, (np.arange(0, x.shape[1] - size + 1, hop)[:, None] + np.arange(size)).astype(INT32))
    frames = ops.Mul(frames, ops.reshape(window, (size, 1))) if window else frames
    return _transform(frames, size, inverse=False, onesided=bool(onesided))


def _transform(x: Value, length: int, inverse: bool, onesided: bool) -> Value:
    """Along the last axis but one. The last holds the real part, and perhaps the imaginary one."""
    ops.require(length > 0 and x.shape[-1] in (1, 2) and x.dtype.kind == "f", f"cannot transform {length} of {x.type}")
    if length > _LONGEST_TRANSFORM:
        raise Unsupported(f"nnc has no FFT kernel, which a transform of more than {_LONGEST_TRANSFORM} points needs")
    x = ops.slice_axes(x, {-2: slice(length // 2 + 1 if inverse and onesided else length)})
    *batch, count, parts = x.shape
    responses = _responses(np.kron(np.eye(count), np.array([[1], [1j]])[:parts]), length, inverse, onesided)
    matrix = responses.reshape(count * parts, prod(responses.shape[1:])).astype(x.dtype)
    product = ops.MatMul()(ops.reshape(x, (prod(batch), count * parts)), matrix)
    return ops.reshape(product, (*batch, *responses.shape[1:]))


def _responses(impulses: Array, length: int, inverse: bool, onesided: bool) -> Array:
    """The transform is linear, so its matrix is its response to a unit in each input."""
    if inverse and onesided:
        return np.fft.irfft(impulses, length)[..., None]
    spectra = (np.fft.ifft if inverse else np.fft.fft)(impulses, length)[:, : length // 2 + 1 if onesided else length]
    return np.stack([spectra.real, spectra.imag], axis=-1)
