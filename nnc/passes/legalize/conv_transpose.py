"""Transposed convolution as ordinary convolutions, one for each phase of the output."""

from collections.abc import Sequence
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from nnc.ir import Extent, Node, Value, constant, divide_up, fixed, least, limits, maximum, minimum, most
from nnc.ops import Add, Conv, ConvTranspose, Span, Window, broadcast_to, concat, depth_to_space, pad, slice_axes
from nnc.passes.rewrite import rewrite


class _Reach(NamedTuple):
    """The ordinary window that one phase slides along one axis."""

    kernel: int
    dilation: int
    pads: tuple[Extent, Extent]
    inputs: Span


class _Phase(NamedTuple):
    taps: slice
    reach: _Reach


@rewrite(ConvTranspose)
def split_into_phases(node: Node, op: ConvTranspose) -> Value:
    """y[j * stride + r] == sum(w[t] * x[j + (r + pad - t * dilation) / stride]) over the taps t that divide evenly.

    For each phase r, that is a convolution with those taps in reverse. Weaving the phases together gives y.
    """
    window, groups = op.window, op.groups
    x, weights, bias = node.inputs
    extents, channels = node.output.shape[1:-1], fixed(bias.size)
    # The taps of a phase must not depend on the sizes, so what is cropped at some sizes only is cropped afterwards.
    kept = [Span(before - least(before), extent) for (before, _), extent in zip(window.pads, extents, strict=True)]
    limits.require_steps(prod(window.strides))
    by_axis = [
        [_phase(window, axis, r, x.shape[axis + 1], kept[axis].last + 1) for r in range(stride)]
        for axis, stride in enumerate(window.strides)
    ]
    reaches: dict[int, list[_Reach]] = {}
    filters: dict[int, Value] = {}
    for number, axes in enumerate(product(*by_axis)):
        if all(axes):
            reaches[number] = [phase.reach for phase in axes if phase]
            filters[number] = slice_axes(weights, {k: phase.taps for k, phase in enumerate(axes, 1) if phase})
    if not filters:
        return broadcast_to(bias, node.output.shape)

    count = prod(window.strides)
    has_gaps = len(filters) < count
    if not has_gaps and groups == 1 and all(reach == reaches[0] for reach in reaches.values()):
        phases = _convolve(x, concat(list(filters.values()), 0), concat([bias] * count, 0), reaches[0], groups)
    else:
        # A phase without taps is padding, so it gets its bias afterwards; then all of them do.
        early_bias = constant(np.zeros(channels, x.dtype)) if has_gaps else bias
        parts, start = [], 0
        for number in filters:
            gaps = (number - start, count - 1 - number if number == max(filters) else 0)
            part = _convolve(x, filters[number], early_bias, reaches[number], groups)
            parts.append(pad(part, [(0, 0)] * (x.rank - 1) + [[gap * channels for gap in gaps]]))
            start = number + 1
        phases = concat(parts, -1)
    woven = depth_to_space(phases, window.strides) if count > 1 else phases
    result = slice_axes(woven, dict(enumerate(kept, 1)))
    return Add(result, bias) if has_gaps else result


def _phase(window: Window, axis: int, remainder: int, inputs: Extent, outputs: Extent) -> _Phase | None:
    """What the outputs at `remainder` modulo the stride read, or None if nothing reaches them."""
    stride, dilation, origin = window.strides[axis], window.dilations[axis], remainder + least(window.pads[axis][0])
    taps = [tap for tap in range(window.kernel[axis]) if (origin - tap * dilation) % stride == 0]
    if not taps:
        return None
    first = (origin - taps[-1] * dilation) // stride
    end = (origin - taps[0] * dilation) // stride + divide_up(outputs, stride)
    if most(end) <= 0 or first >= most(inputs):
        return None
    common = gcd(stride, dilation)
    read = Span(max(first, 0), maximum(minimum(end, inputs) - max(first, 0), 0))
    before = minimum(max(-first, 0), end - first)
    pads = (before, end - first - before - read.length)
    reach = _Reach(len(taps), dilation // common if len(taps) > 1 else 1, pads, read)
    return _Phase(slice(taps[-1], None, -stride // common), reach)


def _convolve(x: Value, weights: Value, bias: Value, reaches: Sequence[_Reach], groups: int) -> Value:
    window = Window.of([r.kernel for r in reaches], None, [r.dilation for r in reaches], [r.pads for r in reaches])
    return Conv(window, groups)(slice_axes(x, {axis: r.inputs for axis, r in enumerate(reaches, 1)}), weights, bias)
