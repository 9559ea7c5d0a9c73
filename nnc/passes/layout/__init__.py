"""Layout: importers transpose around every spatial operator; leave as few of those transposes as possible."""

from dataclasses import replace
from math import prod

from nnc.ir import Graph, Node, Value, is_sized
from nnc.ops import Conv, Gather, Normalize, Reshape, Transpose, reshape, transpose
from nnc.passes.layout.cost import absorbs_transpose
from nnc.passes.layout.regions import reorder_regions
from nnc.passes.layout.reordering import common_refinement, inverse, moves_elements
from nnc.passes.matching import X, is_op
from nnc.passes.rewrite import apply_rules, rewrite
from nnc.passes.simplify import share_common_subexpressions
from nnc.passes.simplify.movement import merge_reshapes, merge_transposes
from nnc.passes.size_tables import is_table


def assign_layouts(graph: Graph) -> Graph:
    merges = [merge_transposes, merge_reshapes]
    graph = apply_rules(graph, [*merges, normalize_unmerged_axes, gather_by_vector])
    graph = reorder_regions(share_common_subexpressions(graph))
    return apply_rules(graph, [*merges, fold_transpose_into_dense, reshape_if_nothing_moves])


@rewrite(is_op(Normalize)(is_op(Reshape)(X)))
def normalize_unmerged_axes(node: Node, op: Normalize, x: Value) -> Value | None:
    """Group norm merges channels with pixels only to normalise them. Kept apart, they can be in any order."""
    shape = node.output.shape
    if op.axes != (len(shape) - 1,) or (refined := common_refinement(x.shape, shape)) is None:
        return None
    first = next((axis for axis in range(len(refined)) if prod(refined[axis:]) == shape[-1]), len(refined))
    axes = tuple(range(first, len(refined)))
    return reshape(replace(op, axes=axes)(reshape(x, refined)), shape) if len(axes) > 1 else None


@rewrite(Gather)
def gather_by_vector(node: Node) -> Value | None:
    """x[indices] == reshape(x[flatten(indices)]), whose gather keeps the rank and so can be in any order."""
    x, indices = node.inputs
    if indices.rank == 1 or is_table(x):
        return None
    return reshape(node.rebuilt(x, reshape(indices, [-1])), node.output.shape)


@rewrite(is_op(Conv)(is_op(Reshape, node="flatten")(is_op(Transpose, op="shuffle")(X))))
def fold_transpose_into_dense(node: Node, flatten: Node, shuffle: Transpose, x: Value) -> Value | None:
    """flatten(transpose(x, p)) @ w == flatten(x) @ transpose(w, inverse(p))"""
    (_, weights, bias), permutation = node.inputs, shuffle.permutation
    if not absorbs_transpose(flatten, x.shape, permutation):
        return None
    if moves_elements(permutation, x.shape):
        shape = flatten.inputs[0].shape
        fits = [not is_sized(shape[axis:]) and prod(shape[axis:]) <= weights.shape[-1] for axis in range(len(shape))]
        features = (n if is_feature else 1 for n, is_feature in zip(shape, fits, strict=True))
        filters = reshape(weights, (bias.size, *features))
        weights = reshape(transpose(filters, (0, *(axis + 1 for axis in inverse(permutation)))), weights.shape)
    return node.rebuilt(reshape(x, flatten.output.shape), weights, bias)


@rewrite(Transpose)
def reshape_if_nothing_moves(node: Node, op: Transpose) -> Value | None:
    """Moving only axes of extent 1 is a reshape. This comes last: as a transpose, it tells its region's order."""
    (x,) = node.inputs
    return None if moves_elements(op.permutation, x.shape) else reshape(x, node.output.shape)
