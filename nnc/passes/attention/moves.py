"""Chains of moves between a tensor and its reader."""

from collections.abc import Iterator

from nnc import ops
from nnc.ir import Extent, Shape, Value
from nnc.ops.strided import Move, Moves, common_groups


def sources(x: Value) -> Iterator[tuple[Value, Moves]]:
    """x, and each tensor further back from which moves alone lead to it, with those moves."""
    moves: Moves = ()
    yield x, moves
    while x.producer and isinstance(move := x.producer.op, Move):
        x, moves = x.producer.inputs[0], (move, *moves)
        yield x, moves


def source_and_moves(x: Value) -> tuple[Value, Moves]:
    return list(sources(x))[-1]


def moved(x: Value, moves: Moves) -> Value:
    for move in moves:
        x = move(x)
    return x


def moved_compactly(x: Value, shape: Shape, moves: Moves) -> Value:
    """What broadcasts to move(broadcast(x, shape)), with as few repeats as the reshapes and transposes allow."""
    x = ops.unsqueeze(x, range(len(shape) - x.rank))
    for move in moves:
        if isinstance(move, ops.Transpose):
            x, shape = ops.transpose(x, move.permutation), tuple(shape[axis] for axis in move.permutation)
            continue
        assert isinstance(move, ops.Reshape)
        spread: list[Extent] = []
        result: list[Extent] = []
        for old, new in common_groups(shape, move.shape):
            varies = any(extent != 1 for extent in x.shape[old])
            spread += shape[old] if varies else x.shape[old]
            result += move.shape[new] if varies else [1] * len(move.shape[new])
        x, shape = ops.reshape(ops.broadcast_to(x, spread), result), move.shape
    return x
