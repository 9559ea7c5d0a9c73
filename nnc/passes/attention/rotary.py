"""Recognise rotary embeddings where a framework spelled them out."""

from nnc import ops
from nnc.ir import FLOAT32, Node, Value
from nnc.ops.strided import Layout
from nnc.passes.attention.moves import source_and_moves
from nnc.passes.matching import Var, X, is_op, producer
from nnc.passes.rewrite import rewrite

_JOINED = is_op(ops.Concat, node="join")


@rewrite(X * Var("cos") + Var("partners", (_JOINED, is_op(ops.Reshape)(_JOINED))) * Var("sin"))
def recognize_rotary(node: Node, x: Value, cos: Value, sin: Value, partners: Value, join: Node) -> Value | None:
    """x * cos + concat(-b, a) * sin == rotary(x), where a and b are x's halves, or its even and odd elements."""
    if not 0 < x.rank <= 4 or not x.shape == partners.shape == node.output.shape or x.dtype != FLOAT32:
        return None
    if cos.shape != sin.shape or cos.shape[-1:] != x.shape[-1:] or len(join.inputs) != 2:
        return None
    (negated, a), op = join.inputs, ops.Rotary(is_interleaved=partners is not join.output)
    joined = (*x.shape[:-1], x.shape[-1] // 2, 2) if op.is_interleaved else x.shape
    negation = producer(_unreshaped(negated), ops.Neg)
    if negation is None or join.output.shape != joined or join.op != ops.Concat(a.rank - 1):
        return None
    halves = (ops.slice_axes(x, {x.rank - 1: half}) for half in op.halves(x.shape[-1]))
    if a.shape != negated.shape or not all(map(_are_same_elements, halves, (a, negation.inputs[0]))):
        return None
    x, cos, sin = (ops.unsqueeze(each, range(4 - each.rank)) for each in (x, cos, sin))
    return ops.reshape(op(x, cos, sin), node.output.shape)


def _unreshaped(x: Value) -> Value:
    return reshape.inputs[0] if (reshape := producer(x, ops.Reshape)) else x


def _are_same_elements(wanted: Value, found: Value) -> bool:
    """Whether two chains of moves pick the same elements of one tensor, in the same order."""
    (source, moves), (other, other_moves) = source_and_moves(wanted), source_and_moves(found)
    if source is not other or wanted.size != found.size:
        return False
    layouts = Layout.of(source.shape, moves), Layout.of(source.shape, (*other_moves, ops.Reshape(wanted.shape)))
    first, second = ((each.strides, each.start) if each and each.strides else None for each in layouts)
    return first is not None and first == second
