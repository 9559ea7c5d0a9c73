"""Move elementwise work up through data movement, where that brings it to a kernel that can take it as an epilogue."""

import numpy as np

from nnc.ir import Array, Graph, Node, Operand, Shape, Value, fixed, most
from nnc.ops import Concat, Pointwise, Reshape, Slice, Span, Transpose, reshape
from nnc.passes.fusion import CORES, is_vectorizable
from nnc.passes.layout.reordering import shared_blocks
from nnc.passes.matching import compact, producer, sole_producer
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify.movement import merge_reshapes
from nnc.passes.size_tables import is_table

_MOVES = (Reshape, Transpose, Concat, Slice)

# Each concatenation copies the work for its parts, so an unbounded climb could square the graph's size.
_MAX_MOVES = 32


def hoist_elementwise(graph: Graph) -> Graph:
    return apply_rules(graph, [hoist_above_move, merge_reshapes])


@rewrite(Pointwise)
def hoist_above_move(node: Node) -> Value | None:
    """f(move(x), c) == move(f(x, the c that moves to c))"""
    for value in node.inputs:
        move = sole_producer(value, *_MOVES)
        moves_no_more = value.shape == node.output.shape and value.type.nbytes >= node.output.type.nbytes
        if move and moves_no_more and _follows_kernels(value) and is_vectorizable([node]):
            parts = [_operands_above(node, move, number) for number in range(len(move.inputs))]
            if all(parts):
                return move.rebuilt(*(node.rebuilt(*operands) for operands in parts))
    return None


def _follows_kernels(moved: Value) -> bool:
    """Whether all that was moved comes from loops that could do more work, and goes nowhere else."""
    pending, moves = [moved], 0
    for value in pending:
        source = producer(value, *_MOVES, *CORES, Pointwise)
        if source is None or len(value.users) > 1:
            return False
        if isinstance(source.op, _MOVES):
            is_more_than_a_crop = 2 * most(value.size) <= most(source.inputs[0].size)
            if is_more_than_a_crop or (moves := moves + 1) > _MAX_MOVES:
                return False
            pending += source.inputs
        elif isinstance(source.op, Pointwise) and not is_vectorizable([source]):
            return False
    return True


def _operands_above(node: Node, move: Node, number: int) -> list[Operand]:
    """The node's operands for input `number` of `move`, or none if one of them cannot follow."""
    source = move.inputs[number]
    operands: list[Operand] = []
    for value in node.inputs:
        if value is move.output:
            operands.append(source)
        elif value.data is not None and (moved := _constant_above(value.data, move, number)) is not None:
            operands.append(moved)
        elif value.data is None and is_table(value) and (table := _table_above(value, move, number)):
            operands.append(table)
        elif isinstance(move.op, Reshape) and value.shape == move.output.shape and not _would_pull_back(value):
            operands.append(reshape(value, source.shape))
        else:
            return []
    return operands


def _would_pull_back(operand: Value) -> bool:
    """Whether the work could next be hoisted above a new reshape of this operand, and so back and forth for ever."""
    return not producer(operand, Reshape) and _follows_kernels(operand)


def _constant_above(data: Array, move: Node, number: int) -> Array | None:
    op, shape = move.op, move.inputs[number].shape
    if data.size == 1:
        return data.reshape(())
    moved = compact(data.reshape((1,) * (move.output.rank - data.ndim) + data.shape))
    if isinstance(op, Reshape):
        moved = compact(_reshaped(moved, move.output.shape, shape))
    elif isinstance(op, Transpose):
        moved = op.inverse.evaluate(moved)
    elif isinstance(op, Concat):
        if moved.shape[op.axis] > 1:
            ends = np.cumsum([fixed(part.shape[op.axis]) for part in move.inputs])
            moved = compact(np.split(moved, ends, op.axis)[number])
    else:
        assert isinstance(op, Slice)
        if any(n > 1 and kept != Span(0, whole) for n, kept, whole in zip(moved.shape, op.spans, shape, strict=True)):
            return None
    return moved if moved.size <= data.size or moved.size == moved.shape[-1] else None


def _table_above(table: Value, move: Node, number: int) -> Value | None:
    """The same for what follows from the sizes, where that takes no work or a transpose."""
    if table.size == 1:
        return reshape(table, ())
    op, source = move.op, move.inputs[number]
    table = reshape(table, (1,) * (move.output.rank - table.rank) + table.shape)
    if isinstance(op, Transpose):
        return op.inverse(table)
    if isinstance(op, Concat):
        return table if table.shape[op.axis] == 1 else None
    if isinstance(op, Slice):
        axes = zip(table.shape, op.spans, source.shape, strict=True)
        return table if all(n == 1 or kept == Span(0, whole) for n, kept, whole in axes) else None
    return None


def _reshaped(data: Array, source: Shape, target: Shape) -> Array:
    """reshape(broadcast(data, source), target), without the axes along which it only repeats. Those may be sized."""
    source_blocks, target_blocks = shared_blocks(source, target)
    varying = {block for block, n in zip(source_blocks, data.shape, strict=True) if n > 1}
    before, after = (
        [fixed(n) if block in varying else 1 for n, block in zip(shape, blocks, strict=True)]
        for shape, blocks in ((source, source_blocks), (target, target_blocks))
    )
    return np.broadcast_to(data, before).reshape(after)
