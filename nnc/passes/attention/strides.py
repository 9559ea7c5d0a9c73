"""Let the kernels that take strides follow the moves around them, so that nothing is copied."""

from dataclasses import replace

from nnc import ops
from nnc.ir import Node, Shape, Value
from nnc.ops.strided import Layout, Moves, merged, undone
from nnc.passes.attention.moves import sources
from nnc.passes.matching import is_op
from nnc.passes.rewrite import rewrite

_CORES = (ops.Attention, ops.Rotary)


@rewrite(ops.Attention)
def share_repeated_heads(node: Node) -> Value | None:
    """attention(q, repeat(k), repeat(v)) == attention(q, k, v)"""
    q, k, v, *rest = node.inputs
    if (repeats := _repeats_of_heads(k)) == 1 or repeats != _repeats_of_heads(v):
        return None
    return node.rebuilt(q, *(ops.slice_axes(x, {1: slice(None, None, repeats)}) for x in (k, v)), *rest)


def _repeats_of_heads(x: Value) -> int:
    layouts = (Layout.of(source.shape, moves) for source, moves in sources(x))
    heads = [merged(layout.axes[1]) for layout in layouts if layout]
    repeats = (runs[-1].extent for runs in heads if runs and runs[-1].stride == 0)
    return next((count for count in repeats if isinstance(count, int)), 1)


@rewrite(*_CORES)
def read_through_moves(node: Node) -> Value:
    """Each operand is read from as far back as strides reach."""
    picked = [
        [(source, moves) for source, moves in sources(x) if _has_rows(source.shape, moves, may_repeat=k > 2)][-1]
        for k, x in enumerate(node.inputs)
    ]
    return node.rebuilt(*(source for source, _ in picked), op=ops.Strided(node.op, tuple(moves for _, moves in picked)))


@rewrite(is_op(ops.Reshape, ops.Transpose)(is_op(ops.Strided, node="layer", op="strided", sole_user=True)))
def write_through_move(node: Node, op: ops.Reshape | ops.Transpose, layer: Node, strided: ops.Strided) -> Value | None:
    moves = (*strided.result_moves, op)
    back = undone(strided.core_result([x.type for x in layer.inputs]).shape, moves)
    if not _has_rows(node.output.shape, back):
        return None
    return layer.rebuilt(*layer.inputs, op=replace(strided, result_moves=moves))


def _has_rows(shape: Shape, moves: Moves, may_repeat: bool = False) -> bool:
    """Whether the moved tensor has strides, and its last axis lies in one piece, or else repeats one element."""
    if (layout := Layout.of(shape, moves)) is None or layout.strides is None:
        return False
    return not layout.axes[-1] or layout.strides[-1] in ((0, 1) if may_repeat else (1,))
