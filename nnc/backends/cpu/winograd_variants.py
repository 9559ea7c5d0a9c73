"""The variants of Winograd convolution that are accurate enough for a layer."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from nnc import ops
from nnc.backends.cpu.cook_toom import MOST_POINTS, Transform, cook_toom
from nnc.backends.cpu.winograd import Winograd
from nnc.backends.cpu.winograd_late import LateWinograd
from nnc.backends.layer import Layer
from nnc.targets import InstructionSet

# Nets stack dozens of 3x3 layers, and each amplifies the errors of those before it: at 29, Inception v3 was off by
# 2.3e-4 of its largest logit. Larger kernels are few, and gain more.
_MOST_ERROR_GROWTH = 12  # Up to F(4x5, 3x3).
_MOST_ERROR_GROWTH_OF_LARGE_KERNELS = 35  # Up to F(4x4, 5x5) and F(1x6, 1x7).


def winograd_plans(layer: Layer, isa: InstructionSet) -> Iterator[Winograd]:
    assert isinstance(layer.op, ops.Conv)
    window = layer.op.window
    if layer.op.groups > 1 or window.is_pointwise or max(window.dilations) > 1:
        return
    if not np.isfinite(layer.weights_and_bias()[0]).all():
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
