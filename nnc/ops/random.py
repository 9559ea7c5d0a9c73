"""Random numbers as a pure function of the generator's state, so that no pass and no thread count can change them."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from nnc.ir import FLOAT32, Array, Op, Shape, TensorType
from nnc.ops.checks import require

UINT64 = np.dtype(np.uint64)

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


@dataclass(frozen=True)
class Random(Op):
    """Floats in [0, 1), standard normal floats, or 64 bits. Its operand is a generator: a seed and a run's number.

    The seed encrypts the run's number, and that encrypts `stream`, which gives the key that encrypts each element's
    index.
    """

    distribution: Literal["uniform", "normal", "bits"]
    shape: Shape
    stream: int

    def infer(self, generator: TensorType) -> TensorType:
        require(generator == TensorType((2,), UINT64), f"{generator} is not a generator")
        return TensorType(self.shape, UINT64 if self.distribution == "bits" else FLOAT32)

    def evaluate(self, generator: Array) -> Array:
        shape = TensorType(self.shape, UINT64).largest_shape
        key = threefry(threefry(generator[:1], generator[1:]), np.array([self.stream], UINT64))
        bits = threefry(key, np.arange(prod(shape), dtype=UINT64))
        if self.distribution == "bits":
            return bits.reshape(shape)
        first, second = ((word >> 9) * 2.0**-23 for word in _words(bits))
        if self.distribution == "normal":  # Box and Muller's transform, on half a turn.
            first = np.sqrt(-2 * np.log(1 - first)) * np.sin(np.pi * (second - 0.5 + 2.0**-24))
        return np.asarray(first, FLOAT32).reshape(shape)


def threefry(key: Array, counter: Array) -> Array:
    """Threefry-2x32 with 20 rounds, on numbers of 64 bits whose low half is the first word."""
    (k0, k1), (x, y) = _words(key), _words(counter)
    keys = k0, k1, k0 ^ k1 ^ _PARITY
    x, y = x + k0, y + k1
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << rotation | y >> (32 - rotation)) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return np.asarray(x.astype(UINT64) | y.astype(UINT64) << 32)


def _words(numbers: Array) -> tuple[Array, Array]:
    return numbers.astype(np.uint32), (numbers >> 32).astype(np.uint32)
