"""Tasks for attention and rotary embeddings, whose kernels reach every tensor through strides."""

from collections.abc import Iterator
from typing import NamedTuple

from nnc import ops
from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import MOST_CHUNKS, Tile, chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ir import Node, Op, Shape, TensorType, divide_up, is_positive, maximum, minimum, most
from nnc.ops.strided import Layout, undone
from nnc.targets import InstructionSet

_KEYS_IN_BLOCK = 96  # As in cpp_runtime/kernels/attention_head.h.
_MOST_VECTORS = 4
_SOFTMAX_CYCLES = 10  # For a vector of scores.


class _Places(NamedTuple):
    """Of the output, and then of each input."""

    strides: tuple[Shape, ...]
    starts: Shape


def strided_tasks(layer: Layer, op: Op, isa: InstructionSet) -> Iterator[Task]:
    strided = op if isinstance(op, ops.Strided) else ops.Strided(op, ((),) * len(layer.inputs))
    operands, places = strided.core_inputs([x.type for x in layer.inputs]), _places(layer.node, strided)
    if isinstance(strided.core, ops.Attention):
        yield layer.dense_task(_attention_kernel(strided.core, operands, places, isa))
    else:
        assert isinstance(strided.core, ops.Rotary)
        yield layer.dense_task(_rotary_kernel(strided.core, operands, places, isa))


def _places(node: Node, op: ops.Strided) -> _Places:
    back = undone(op.core_result([x.type for x in node.inputs]).shape, op.result_moves)
    strides, starts = [], []
    for tensor, moves in zip((node.output, *node.inputs), (back, *op.moves), strict=True):
        layout = Layout.of(tensor.shape, moves)
        assert layout and layout.strides
        strides.append(layout.strides)
        starts.append(layout.start)
    return _Places(tuple(strides), tuple(starts))


def _attention_kernel(op: ops.Attention, operands: list[TensorType], places: _Places, isa: InstructionSet) -> Kernel:
    (batch, query_heads, queries, _), (_, heads, keys, _) = operands[0].shape, operands[2].shape
    group, depth, value_depth = query_heads // heads, operands[0].shape[3], operands[2].shape[3]
    geometry = struct(
        "Geometry",
        batch=batch,
        heads=heads,
        group=group,
        queries=queries,
        keys=keys,
        depth=depth,
        value_depth=value_depth,
        scale=float(op.scale),
        softcap=float(op.softcap),
        guard=int(op.guard),
        masks=len(op.fills),
        is_boolean=tuple(int(fill is not None) for fill in op.fills) or (0,),
        fills=tuple(float(fill or 0) for fill in op.fills) or (0.0,),
        has_spans=op.has_spans,
        has_sinks=op.has_sinks,
        key_stride=places.strides[2][2],  # Again, for they stay constants where other strides depend on the sizes.
        value_stride=places.strides[3][2],
        **places._asdict(),
    )
    rows, few_rows, depths = queries * group, max(isa.lanes // 2, 4), most(depth + value_depth)
    tile = _panel_tile(isa, most(rows))
    cycles = (depths / isa.multiply_adds + _SOFTMAX_CYCLES) / isa.lanes  # For each score.
    chunks = chunks_for(cycles, batch * heads * keys * maximum(rows, few_rows))
    return Kernel(
        Instance("Attention", "kernels/attention.h", (geometry, tile.type)),
        "attention, keys across the lanes" if most(rows) <= few_rows else f"attention, {tile}",
        scratch_bytes=4 * max(tile.width, few_rows) * (depths + _KEYS_IN_BLOCK),
        # A few rows read their keys once for each range that they are in, so a thread takes its share whole.
        chunks=minimum(chunks, 1 + MOST_CHUNKS * is_positive(rows - few_rows)),
    )


def _panel_tile(isa: InstructionSet, rows: int) -> Tile:
    """The widest that is four rows high, since each panel reads all keys. Its height divides a block of them."""
    widths = range(1, min(len(isa.tiles), _MOST_VECTORS, divide_up(rows, isa.lanes)) + 1)
    vectors = max(n for n in widths if isa.tiles[n - 1] >= 4)
    heights = (12, 8, 6, 4) if isa.lanes > 4 else (8, 4)  # NEON multiplies by the lanes of whole vectors of values.
    height = next(n for n in heights if n <= isa.tiles[vectors - 1])
    return Tile(height, vectors, height, vectors, isa.lanes)


def _rotary_kernel(op: ops.Rotary, operands: list[TensorType], places: _Places, isa: InstructionSet) -> Kernel:
    x, cos, _ = operands
    sizes = dict(zip(("batch", "heads", "positions", "depth"), x.shape, strict=True))
    geometry = struct("Geometry", **sizes, turned=cos.shape[3], is_interleaved=op.is_interleaved, **places._asdict())
    type_ = Instance("Rotary", "kernels/rotary.h", (geometry,))
    return Kernel(type_, "rotary embedding", chunks=chunks_for(4 / isa.lanes, x.size))
