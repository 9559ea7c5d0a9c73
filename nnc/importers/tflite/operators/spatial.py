"""Pooling, resizing, and moving blocks of pixels between axes."""

from collections.abc import Callable

from nnc import ops
from nnc.importers import resizing
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import spatial
from nnc.importers.tflite.operators.common import SAME, activate, padded
from nnc.ir import Value


def _pool(pool: Callable[[Value, ops.Window], Value]) -> Converter:
    def convert(
        x: Value,
        *,
        padding: int = SAME,
        filter_height: int = 0,
        filter_width: int = 0,
        stride_h: int = 0,
        stride_w: int = 0,
        fused_activation_function: int = 0,
    ) -> Value:
        require_rank(x, 4)
        window = padded(ops.Window.of((filter_height, filter_width), (stride_h, stride_w)), padding, x.shape[1:3])
        return activate(pool(x, window), fused_activation_function)

    return convert


def _with_blocks(move: Callable[[Value, tuple[int, int]], Value]) -> Converter:
    def convert(x: Value, *, block_size: int = 0) -> Value:
        require_rank(x, 4)
        return move(x, (block_size, block_size))

    return convert


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": _pool(lambda x, window: ops.AveragePool(window)(x)),
    "L2_POOL_2D": _pool(lambda x, window: ops.Sqrt(ops.AveragePool(window)(ops.Mul(x, x)))),
    "MAX_POOL_2D": _pool(lambda x, window: ops.MaxPool(window)(x)),
    "RESIZE_BILINEAR": resizing.resizer(resizing.bilinear),
    "RESIZE_NEAREST_NEIGHBOR": resizing.resizer(resizing.nearest),
    "DEPTH_TO_SPACE": _with_blocks(ops.depth_to_space),
    "SPACE_TO_DEPTH": _with_blocks(ops.space_to_depth),
    "BATCH_TO_SPACE_ND": spatial.batch_to_space,
    "SPACE_TO_BATCH_ND": spatial.space_to_batch,
}
