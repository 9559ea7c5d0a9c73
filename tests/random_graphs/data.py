"""The kinds of floats that a model is fed. Each takes normal numbers, and makes some of them special."""

import numpy as np


def _somewhere(rng, array, values):
    """A few elements, or else all the channels of a pixel."""
    for _ in range(min(rng.integers(1, 4), array.size // 4)):
        place = [rng.integers(n) for n in array.shape]
        if array.ndim > 3 and rng.random() < 0.3:
            place[1] = slice(None)
        array[tuple(place)] = rng.choice(values)
    return array


def _region(rng, shape):
    """A box, through all the channels of an image."""
    starts = [rng.integers(n // 2 + 1) for n in shape]
    box = [slice(start, start + n // 2 + 1) for start, n in zip(starts, shape, strict=True)]
    return (slice(None), slice(None), *box[2:]) if len(shape) > 2 else tuple(box)


def _zeros(rng, array):
    if array.size > 3:
        array[_region(rng, array.shape)] = 0
    return array * np.float32(rng.choice([1, 1, 100]))


def _whole(rng, array):
    """Counts, or a mask with a hole."""
    if rng.random() < 0.6 or array.size < 4:
        return np.rint(4 * array)
    array[...] = 1
    array[_region(rng, array.shape)] = 0
    return array


ORDINARY, WHOLE, LONG_SUMS = "ordinary", "whole numbers", "long sums"
KINDS = {
    ORDINARY: lambda _, array: array,
    "zeros in regions": _zeros,
    "outliers": lambda rng, array: _somewhere(rng, array, [1e10, 1e10, -1e10, 1e6, -9999]),
    "NaN": lambda rng, array: _somewhere(rng, array, [np.nan]),
    "infinities": lambda rng, array: _somewhere(rng, array, [np.inf, -np.inf]),
    WHOLE: _whole,
    LONG_SUMS: lambda _, array: array,
}
