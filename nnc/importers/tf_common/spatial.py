"""Moving blocks of pixels to and from the batch. Tensors are channels-last."""

from math import prod

from nnc import ops
from nnc.importers.operands import integers, pairs
from nnc.ir import Value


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
