"""The operators of detectors that look at places which the net itself has chosen."""

from math import prod

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.layers import places_along
from nnc.importers.onnx.operators.common import Ints, choose, converts, stated_window
from nnc.importers.onnx.operators.linear import conv
from nnc.importers.onnx.operators.sampling import interpolated
from nnc.importers.operands import cast, require_rank, with_rank
from nnc.ir import INT32, Value, limits


def _register_roi_align(since: int, usual_transformation: str) -> None:
    @converts("RoiAlign", since)
    def roi_align(
        x: Value,
        regions: Value,
        owners: Value,
        *,
        coordinate_transformation_mode: str = usual_transformation,
        mode: str = "avg",
        output_height: int = 1,
        output_width: int = 1,
        sampling_ratio: int = 0,
        spatial_scale: float = 1.0,
    ) -> Value:
        require_rank(x, 4)
        ops.require(regions.shape == (owners.size, 4), f"its regions {regions.type} do not fit {owners.type}")
        if mode != "avg" or sampling_ratio <= 0:
            raise Unsupported("nnc computes only its mode 'avg', and with a fixed sampling_ratio")
        shift = choose("mode", coordinate_transformation_mode, {"half_pixel": 0.5, "output_half_pixel": 0.0})
        left, top, right, bottom = ops.split(ops.Sub(ops.Mul(regions, spatial_scale), shift), 1, [1] * 4)

        def samples(start: Value, end: Value, bins: int, axis: int) -> tuple[Value, Value]:
            """Their places, and whether they count. Up to a pixel outside, they move to the edge."""
            count, extent = bins * sampling_ratio, x.shape[1 + axis]
            size = ops.Sub(end, start) if shift else ops.Max(ops.Sub(end, start), 1)
            places = ops.Add(start, ops.Mul(size, ((limits.arange(count) + 0.5) / count).astype(x.dtype)))
            places = ops.unsqueeze(places, [3 - axis, 3])
            return ops.clip(places, 0, extent - 1), ops.And(ops.LessEqual(-1, places), ops.LessEqual(places, extent))

        (ys, in_height), (xs, in_width) = samples(top, bottom, output_height, 1), samples(left, right, output_width, 2)
        images = with_rank(ops.Gather(0)(ops.arange(x.shape[0], INT32), owners), 4)
        values = ops.Where(ops.And(in_height, in_width), interpolated(ops.channels_last(x), images, [ys, xs]), 0)
        return ops.channels_first(ops.AveragePool(ops.Window.of([sampling_ratio] * 2, [sampling_ratio] * 2))(values))


_register_roi_align(1, "output_half_pixel")
_register_roi_align(16, "half_pixel")


@converts("DeformConv")
def deformable_conv(
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """What each tap sees becomes a channel of its own, for a pointwise convolution."""
    window = stated_window(kernel_shape or weights.shape[2:], strides, dilations, pads)
    (batch, channels, *extents), taps, rank = x.shape, prod(window.kernel), window.rank
    outputs, images = window.positions(extents), batch * offset_group
    fits = offsets.shape == (batch, offset_group * taps * rank, *outputs) and window.kernel == weights.shape[2:]
    ops.require(fits, f"its offsets {offsets.type} and weights {weights.type} do not fit {x.type}")

    shifts = ops.split(ops.reshape(offsets, (images, taps, rank, -1)), 2, [1] * rank)
    limits.require_table(rank, taps)
    tap, places = np.indices(window.kernel).reshape(rank, -1, 1, 1), []
    for k, shift in enumerate(shifts):
        pixel = ops.reshape(ops.broadcast_to(places_along(outputs[k], k, rank), outputs), (-1, 1))
        regular = ops.Add(tap[k] * window.dilations[k], ops.Sub(ops.Mul(pixel, window.strides[k]), window.pads[k][0]))
        places.append(ops.Add(ops.reshape(shift, (images, taps, -1, 1)), cast(regular, x.dtype)))
    pixels = ops.channels_last(ops.reshape(x, (images, -1, *extents)))
    seen = interpolated(pixels, places_along(images, 0, 4, INT32), places)
    seen = ops.Mul(seen, ops.reshape(mask, (images, taps, -1, 1))) if mask else seen
    columns = ops.reshape(ops.channels_first(seen), (batch, channels * taps, *outputs))
    return conv(columns, with_rank(ops.reshape(weights, (weights.shape[0], -1)), x.rank), bias, group=group)
