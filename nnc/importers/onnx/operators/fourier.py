"""Fourier transforms and mel filters. The last axis of a signal holds the real part, and perhaps the imaginary one."""

import numpy as np
from onnx import TensorProto

from nnc import ops
from nnc.importers.layers import places_along
from nnc.importers.onnx.operators.common import converts, known_int, scalar
from nnc.importers.onnx.tensors import element_type
from nnc.importers.operands import cast, known
from nnc.ir import INT32, TensorType, Value, constant, fixed, limits
from nnc.ops.complex import Complex, fft, inverse_fft, inverse_real_fft, real_fft


@converts("DFT")
def dft_by_attribute(
    x: Value, length: Value | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    axis = ops.normalize_axis(axis, x.rank)
    ops.require(axis < x.rank - 1, "its axis is that of the real and imaginary parts")
    natural = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    size = known_int(length, "length") if length else fixed(natural)
    return _transform(x, size, axis, bool(inverse), bool(onesided))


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
    size = known_int(length, "frame length") if length else fixed(window.size if window else x.shape[1])
    hop = known_int(step, "frame step")
    problem = f"frames of {size}, every {hop} samples, do not fit {x.type}"
    ops.require(hop > 0 and size > 0, problem)
    ops.require_at_least(x.shape[1], size, problem)
    starts = ops.Mul(places_along((x.shape[1] - size) // hop + 1, 0, 2), hop)
    frames = ops.Gather(1)(x, ops.Add(cast(starts, INT32), ops.arange(size, INT32)))
    frames = ops.Mul(frames, ops.reshape(window, (size, 1))) if window else frames
    return _transform(frames, size, axis=2, inverse=False, onesided=bool(onesided))


def _transform(x: Value, length: int, axis: int, inverse: bool, onesided: bool) -> Value:
    ops.require(length > 0 and x.shape[-1] in (1, 2) and x.dtype.kind == "f", f"cannot transform {length} of {x.type}")
    is_real = x.shape[-1] == 1
    z = Complex.of_real(ops.squeeze(x, [-1])) if is_real else Complex.unstacked(x, axis=-1)
    if inverse and onesided:
        return ops.unsqueeze(inverse_real_fft(z, length, axis), [-1])
    if onesided and is_real:
        return real_fft(z.real, length, axis).stacked(axis=-1)
    spectrum = (inverse_fft if inverse else fft)(z, length, axis).stacked(axis=-1)
    return ops.slice_axes(spectrum, {axis: slice(length // 2 + 1)}) if onesided else spectrum


@converts("MelWeightMatrix")
def mel_weights(
    bands: Value, length: Value, rate: Value, low: Value, high: Value, *, output_datatype: int = TensorProto.FLOAT
) -> Value:
    """Triangles whose corners are spaced evenly in log(1 + hertz / 700), and rounded down to whole bins."""
    count, size, hertz, *edges = (known(scalar(x, "sizes"), "sizes").item() for x in (bands, length, rate, low, high))
    result = TensorType((size // 2 + 1, count), element_type(output_datatype))
    limits.require_table(*result.largest_shape)
    limits.require_table(count)
    first, last = np.log1p(np.divide(edges, 700))
    corners = 700 * np.expm1(np.linspace(first, last, count + 2, endpoint=False)) * (size + 1) // hertz
    bins, left, peak, right = limits.arange(size // 2 + 1)[:, None], corners[:-2], corners[1:-1], corners[2:]
    reach = np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    return constant(np.maximum(1 - np.abs(bins - peak) / reach, 0), result.dtype)
