"""The variants of Winograd convolution that are accurate enough for a layer."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from nnc import ops
from nnc.backends.cpu.cook_toom import MOST_POINTS, Transform, cook_toom
from nnc.backends.cpu.winograd import LateWinograd, Winograd
from nnc.backends.layer import Layer
from nnc.ir import Array
from nnc.targets import InstructionSet

# Nets stack dozens of 3x3 layers, and each amplifies the errors of those before it: at 29, Inception v3 was off by
# 2.3e-4 of its largest logit. Larger kernels are few, and gain more.
_MOST_ERROR_GROWTH = 12  # Up to F(4x5, 3x3).
_MOST_ERROR_GROWTH_OF_LARGE_KERNELS = 35  # Up to F(4x4, 5x5) and F(1x6, 1x7).
_WEIGHT_RANGE = 2.0**32  # Within it, no transformed weight or product of an admitted patch overflows or vanishes.
_EXACT_BITS = 12  # Weights of no more bits, times inputs of as many, have exact products.


def winograd_plans(layer: Layer, isa: InstructionSet) -> Iterator[Winograd]:
    assert isinstance(layer.op, ops.Conv)
    window = layer.op.window
    if layer.op.groups > 1 or window.is_pointwise or max(window.dilations) > 1:
        return
    if not _weights_suit(layer.weights_and_bias()[0]):
        return

    def transforms(taps: int, stride: int) -> list[Transform]:
        if taps <= stride:
            return [cook_toom(1, 1)] if taps == 1 else []
        return [
            cook_toom(n, taps, stride)
            for n in range(2, MOST_POINTS)
            if (n - 1) * stride + taps <= MOST_POINTS + stride - 1
        ]

    limit = _MOST_ERROR_GROWTH if max(window.kernel) <= 3 else _MOST_ERROR_GROWTH_OF_LARGE_KERNELS
    for down, across in product(*map(transforms, (1, *window.kernel)[-2:], (1, *window.strides)[-2:])):
        if down.points * across.points > 1 and down.error_growth * across.error_growth <= limit:
            yield Winograd(layer, isa, down, across)
            if LateWinograd.suits(layer, isa):
                yield LateWinograd(layer, isa, down.with_plain_weights, across.with_plain_weights)


def _weights_suit(weights: Array) -> bool:
    """Whether the weights are ordinary ones, of which nobody expects more than the transforms can give.

    A direct sum is exact on whole numbers and short binary fractions, and is not moved by what a filter ignores.
    """
    magnitudes = np.abs(weights).reshape(len(weights), -1, weights.shape[-1])  # [filters, taps, channels]
    largest = magnitudes.max(axis=(1, 2))
    if not 1 / _WEIGHT_RANGE < largest.max() < _WEIGHT_RANGE:
        return False
    is_live = largest > largest.max() / _WEIGHT_RANGE  # Training leaves some filters as zeros or denormals.
    filters, exponents = magnitudes[is_live], np.frexp(largest[is_live])[1]
    scaled = np.ldexp(filters, np.maximum(_EXACT_BITS - exponents, 0)[:, None, None])
    is_exact = (scaled == np.rint(scaled)).all(axis=(1, 2))
    reads_tap, reads_channel = filters.any(axis=2), filters.any(axis=1)
    reads_few_channels = 2 * reads_channel.sum(axis=1) <= reads_channel.any(axis=0).sum()
    return bool(reads_tap.all() and not is_exact.any() and not reads_few_channels.any())
