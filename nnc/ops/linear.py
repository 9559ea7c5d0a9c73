"""Convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from nnc.ir import Array, Extent, Op, Shape, TensorType, divide_up
from nnc.ops.checks import broadcast_shape, common_dtype, require, require_equal, require_float
from nnc.ops.reduction import matrix_product, sum_type
from nnc.ops.window import Window


@dataclass(frozen=True)
class Filter(Op):
    """Takes x [batch, *spatial, channels], weights [outputs, *kernel, channels / groups] and a bias [outputs]."""

    window: Window
    groups: int = 1

    def extents(self, input_extents: Shape) -> Shape:
        return self.window.positions(input_extents)

    def infer(self, x: TensorType, weights: TensorType, bias: TensorType) -> TensorType:
        require_float(x, weights, bias)
        return x.with_shape(self.result_shape(x, weights, bias))

    def result_shape(self, x: TensorType, weights: TensorType, bias: TensorType) -> Shape:
        require(x.rank == weights.rank == self.window.rank + 2, f"{x} and the weights {weights} differ in rank")
        outputs, *kernel, group_channels = weights.shape
        require(tuple(kernel) == self.window.kernel, f"the weights {weights} do not match the window {self.window}")
        fits = self.groups > 0 and x.shape[-1] == group_channels * self.groups and outputs % self.groups == 0
        require(fits, f"the weights {weights} do not fit {x.shape[-1]} input channels in {self.groups} group(s)")
        require(bias.shape == (outputs,), f"the bias {bias} does not fit {outputs} output channels")
        return (x.shape[0], *self.extents(x.shape[1:-1]), outputs)

    def _zero_sums(self, x: Array, weights: Array) -> Array:
        shape = (x.shape[0], *self.extents(x.shape[1:-1]), len(weights))
        return np.zeros(shape, sum_type(x.dtype, prod(self.window.kernel)))

    def _mix_channels(self, pixels: Array, weights: Array) -> Array:
        """[..., channels] times one tap's weights [outputs, channels / groups]."""
        outputs, group_channels = weights.shape
        if group_channels == 1 and outputs == self.groups:
            return np.asarray(pixels * weights[:, 0])
        by_group = pixels.reshape(prod(pixels.shape[:-1]), self.groups, group_channels).swapaxes(0, 1)
        matrices = np.ascontiguousarray(weights).reshape(self.groups, outputs // self.groups, group_channels)
        return matrix_product(by_group, matrices.swapaxes(1, 2)).swapaxes(0, 1).reshape(*pixels.shape[:-1], outputs)


@dataclass(frozen=True)
class Conv(Filter):
    """Cross-correlation with zero padding. With a pointwise window, of any rank, it is a dense layer."""

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Array:
        result = self._zero_sums(x, weights)
        for tap, pixels in self.window.slide(x):
            result += self._mix_channels(pixels, _at(weights, tap))
        return np.asarray(result + bias, x.dtype)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 2 * result.size * prod(inputs[1].shape[1:])


@dataclass(frozen=True)
class ConvTranspose(Filter):
    """Input position i adds to output position i * stride + tap * dilation - pads.before.

    The window's pads crop the result, after `output_padding` has lengthened the end of each axis.
    """

    output_padding: tuple[int, ...] = ()

    def _uncropped(self, input_extents: Shape) -> Shape:
        extra = self.output_padding or (0,) * self.window.rank
        require(len(extra) == self.window.rank and min(extra, default=0) >= 0, f"invalid output padding {list(extra)}")
        axes = zip(input_extents, self.window.strides, self.window.spans, extra, strict=True)
        return tuple((n - 1) * stride + span + more for n, stride, span, more in axes)

    def extents(self, input_extents: Shape) -> Shape:
        return tuple(n - sum(pad) for n, pad in zip(self._uncropped(input_extents), self.window.pads, strict=True))

    def evaluate(self, x: Array, weights: Array, bias: Array) -> Array:
        result = self._zero_sums(x, weights)
        for tap in np.ndindex(self.window.kernel):
            parts = [self._landing(axis, k, x.shape[axis + 1], result.shape[axis + 1]) for axis, k in enumerate(tap)]
            sources, places = (source for source, _ in parts), (place for _, place in parts)
            result[:, *places] += self._mix_channels(x, _at(weights, tap))[:, *sources]
        return np.asarray(result + bias, x.dtype)

    def _landing(self, axis: int, tap: int, inputs: int, outputs: int) -> tuple[slice, slice]:
        """The inputs that a tap takes into the cropped result, and where. The uncropped one may fit in no memory."""
        stride, origin = self.window.strides[axis], tap * self.window.dilations[axis] - self.window.pads[axis][0]
        first, end = max(divide_up(-origin, stride), 0), min(divide_up(outputs - origin, stride), inputs)
        if first >= end:
            return slice(0), slice(0)
        return slice(first, end), slice(origin + first * stride, origin + end * stride, stride)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 2 * prod(inputs[0].shape[:-1]) * inputs[1].size


@dataclass(frozen=True)
class MatMul(Op):
    """[..., m, k] times [..., k, n]; the leading axes broadcast."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(a.rank >= 2 and b.rank >= 2, f"cannot multiply {a} by {b}")
        require_equal(a.shape[-1], b.shape[-2], f"cannot multiply {a} by {b}")
        require(common_dtype(a, b).kind != "b", "cannot multiply matrices of bool")
        return a.with_shape((*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))

    def evaluate(self, a: Array, b: Array) -> Array:
        return matrix_product(a, b)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 2 * result.size * inputs[0].shape[-1]


def _at(weights: Array, tap: tuple[int, ...]) -> Array:
    index: tuple[slice | int, ...] = (slice(None), *tap)
    return weights[index]
