"""Transposes with a reshape between them, as where an image is cut into patches or windows, become one."""

from collections.abc import Sequence

from nnc import ops
from nnc.ir import Graph, Node, Shape, Value, is_sized
from nnc.passes.layout.reordering import common_refinement, cuts_of
from nnc.passes.matching import X, is_op
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify import movement


def merge_transposes(graph: Graph) -> Graph:
    """It comes last, since the rules for layouts and attention know transposes by a model's own axes."""
    return apply_rules(graph, [_across_reshape, movement.merge_reshapes])


_first = is_op(ops.Transpose, node="first", op="inner", sole_user=True)(X)


@rewrite(is_op(ops.Transpose)(is_op(ops.Reshape, sole_user=True)(_first)))
def _across_reshape(node: Node, op: ops.Transpose, first: Node, inner: ops.Transpose, x: Value) -> Value | None:
    """Where both sides of the reshape are products of the same factors, each transpose only reorders those."""
    before, after = first.output.shape, node.inputs[0].shape
    if is_sized(before, after) or x.size <= 1 or (factors := common_refinement(before, after)) is None:
        return None
    source = _reordered(before, factors, inner.inverse.permutation)
    result = _reordered(after, factors, op.permutation)
    split = ops.reshape(x, [factors[k] for k in source])
    return ops.reshape(ops.transpose(split, map(source.index, result)), node.output.shape)


def _reordered(shape: Shape, factors: Shape, axes: Sequence[int]) -> list[int]:
    """The numbers of the factors that these axes consist of."""
    firsts = list(map(cuts_of(factors).index, cuts_of(shape)))
    return [k for axis in axes for k in range(firsts[axis], firsts[axis + 1])]
