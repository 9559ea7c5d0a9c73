"""Fourier transforms and complex arithmetic against TensorFlow's own kernels."""

import numpy as np
import pytest

import nnc
from nnc.errors import Unsupported

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).standard_normal((2, 6, 10)).astype(np.float32)
# Each takes TensorFlow, X and a complex tensor of the same shape.
CASES = {
    "rfft": lambda tf, x, z: tf.signal.rfft(x),
    "rfft, cropped and odd": lambda tf, x, z: tf.signal.rfft(x, [7]),
    "rfft2d, padded": lambda tf, x, z: tf.signal.rfft2d(x, [8, 12]),
    "rfft3d": lambda tf, x, z: tf.signal.rfft3d(x),
    "irfft": lambda tf, x, z: tf.signal.irfft(tf.signal.rfft(x) * z[..., :6]),
    "irfft, odd": lambda tf, x, z: tf.signal.irfft(z, [9]),
    "irfft2d": lambda tf, x, z: tf.signal.irfft2d(z, [4, 14]),
    "fft": lambda tf, x, z: tf.signal.fft(z),
    "ifft2d": lambda tf, x, z: tf.signal.ifft2d(z),
    "double": lambda tf, x, z: tf.signal.irfft(tf.signal.rfft(tf.cast(x, tf.float64))),
    "stft": lambda tf, x, z: tf.signal.stft(tf.reshape(x, [2, 60]), 16, 4),
    "inverse stft": lambda tf, x, z: tf.signal.inverse_stft(z[..., :9], 16, 8),
    "polar": lambda tf, x, z: tf.cast(tf.abs(z), z.dtype) * tf.exp(1j * tf.cast(tf.math.angle(z), z.dtype)),
    "extreme magnitudes": lambda tf, x, z: tf.abs(z * 1e30) / 1e30 + tf.abs(z * 1e-30) * 1e30 + tf.abs(z * 0),
    "arithmetic": lambda tf, x, z: (tf.math.conj(z) + (1 + 2j)) / (tf.square(z[0]) - 3) - tf.reduce_mean(-z, 0),
    "moves": lambda tf, x, z: tf.pad(tf.concat(tf.split(tf.transpose(z), 2)[::-1], -1), [[1, 0], [0, 2], [0, 0]]),
    "choices": lambda tf, x, z: tf.gather(tf.where(x > 0, z, tf.zeros_like(z)), [2, 0], axis=tf.rank(z) - 1),
    "casts": lambda tf, x, z: tf.cast(tf.cast(z, tf.complex128), tf.float32),
}


def load(tf, function, folder):
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([None, *X.shape[1:]], name="x"))
    (folder / "model").write_bytes(traced.graph.as_graph_def().SerializeToString())
    return traced, nnc.load(folder / "model", inputs=["x"], outputs=["Identity"], input_shapes={"x": X.shape})


@pytest.mark.parametrize("name", CASES)
def test_against_tensorflow(name, tf, tmp_path):
    def function(x):
        y = CASES[name](tf, x, tf.complex(x, x[0, :, ::-1]))
        return tf.stack([tf.math.real(y), tf.math.imag(y)]) if y.dtype.is_complex else y

    traced, graph = load(tf, function, tmp_path)
    np.testing.assert_allclose(nnc.Interpreter(graph).run([X])[0], traced(X), rtol=1e-5, atol=1e-5, strict=True)


def test_what_has_no_complex_meaning_is_refused(tf, tmp_path):
    with pytest.raises(Unsupported, match=r"Sqrt.*on complex tensors"):
        load(tf, lambda x: tf.abs(tf.sqrt(tf.signal.rfft(x))), tmp_path)
    with pytest.raises(Unsupported, match="tensors of complex64"):
        load(tf, lambda x: tf.signal.rfft(x), tmp_path)
