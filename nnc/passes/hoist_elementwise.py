"""Move elementwise work up through data movement, where that brings it to a kernel that can take it as an epilogue."""

import numpy as np

from nnc.ir import Array, Graph, Node, Operand, Value
from nnc.ops import Concat, Pointwise, Reshape, Slice, Span, Transpose, reshape
from nnc.passes.fusion import CORES, is_vectorizable
from nnc.passes.matching import compact, producer, sole_producer
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify.movement import merge_reshapes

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
            is_more_than_a_crop = 2 * value.size <= source.inputs[0].size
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
    spread = np.broadcast_to(data, move.output.shape)
    if isinstance(op, Reshape):
        moved = compact(spread.reshape(shape))
    elif isinstance(op, Transpose):
        moved = compact(op.inverse.evaluate(spread))
    elif isinstance(op, Concat):
        ends = np.cumsum([part.shape[op.axis] for part in move.inputs])
        moved = compact(np.split(spread, ends, op.axis)[number])
    else:
        assert isinstance(op, Slice)
        moved = compact(spread)
        if any(n > 1 and kept != Span(0, whole) for n, kept, whole in zip(moved.shape, op.spans, shape, strict=True)):
            return None
    return moved if moved.size <= data.size or moved.size == moved.shape[-1] else None
