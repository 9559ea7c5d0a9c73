"""Resizing, and moving blocks of pixels to and from the batch. Tensors are channels-last."""

from collections.abc import Callable
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.operands import integers, pairs, require_rank
from nnc.ir import Array, Value, limits


def resizer(taps: Callable[[Array, np.float32, bool, bool], ops.Taps]) -> Callable[..., Value]:
    """Coordinates are worked out in float32, as in LiteRT: its rounding decides which pixel is nearest."""

    def convert(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
        require_rank(x, 4)
        extents = integers(size, "size", 2)
        ops.require(min(extents) > 0, f"its size {extents} must be positive")
        x.type.with_shape((x.shape[0], *extents, x.shape[3]))  # Refuses an absurd size before its tables are made.
        by_axis = {}
        for axis, extent in enumerate(extents, start=1):
            corner = int(align_corners and extent > 1)
            scale = np.float32(x.shape[axis] - corner) / np.float32(extent - corner)
            by_axis[axis] = taps(limits.arange(extent, np.float32), scale, align_corners, half_pixel_centers)
        return ops.resize(x, by_axis)

    return convert


def bilinear(positions: Array, scale: np.float32, align_corners: bool, half_pixel_centers: bool) -> ops.Taps:
    ops.require(not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers exclude each other")
    return ops.Taps.linear((positions + 0.5) * scale - 0.5 if half_pixel_centers else positions * scale)


def nearest(positions: Array, scale: np.float32, align_corners: bool, half_pixel_centers: bool) -> ops.Taps:
    coordinates = ((positions + 0.5 if half_pixel_centers else positions) * scale).astype(np.float64)
    return ops.Taps.nearest(np.floor(coordinates + 0.5 if align_corners else coordinates))


def _block_shape(x: Value, block_shape: Value) -> list[int]:
    block = integers(block_shape, "block shape")
    ops.require(x.rank > len(block) and min(block, default=0) > 0, f"blocks of {block} do not fit {x.type}")
    return block


def space_to_batch(x: Value, block_shape: Value, paddings: Value) -> Value:
    """The batch is ordered [*block, batch]. Any axes after those of the block, or none, count as the channels."""
    block = _block_shape(x, block_shape)
    rest = x.shape[len(block) + 1 :]
    pixels = ops.reshape(x, (*x.shape[: len(block) + 1], prod(rest)))
    deep = ops.space_to_depth(ops.pad(pixels, [(0, 0), *pairs(paddings, "paddings", len(block)), (0, 0)]), block)
    batch, *extents, _ = deep.shape
    blocks = ops.reshape(deep, (batch * prod(extents), prod(block), prod(rest)))
    return ops.reshape(ops.transpose(blocks, (1, 0, 2)), (prod(block) * batch, *extents, *rest))


def batch_to_space(x: Value, block_shape: Value, crops: Value) -> Value:
    block = _block_shape(x, block_shape)
    (batch, *extents), rest = x.shape[: len(block) + 1], x.shape[len(block) + 1 :]
    ops.require(batch % prod(block) == 0, f"blocks of {block} do not divide the batch of {x.type}")
    batch //= prod(block)
    blocks = ops.transpose(ops.reshape(x, (prod(block), batch * prod(extents), prod(rest))), (1, 0, 2))
    whole = ops.depth_to_space(ops.reshape(blocks, (batch, *extents, prod(block) * prod(rest))), block)
    kept = ops.pad(whole, [(0, 0), *((-start, -end) for start, end in pairs(crops, "crops", len(block))), (0, 0)])
    return ops.reshape(kept, (*kept.shape[:-1], *rest))
