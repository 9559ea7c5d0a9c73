"""A dense layer reads its features in any order, if its weights are in the same one."""

from itertools import accumulate
from math import prod
from operator import mul

from nnc.ir import Node, Shape, Value
from nnc.ops import Conv, Reshape, Transpose, reshape, transpose
from nnc.passes.layout.permutations import Permutation, identity, inverse, moves_elements, then
from nnc.passes.matching import is_dense
from nnc.passes.patterns import X, is_op
from nnc.passes.rewrite import rewrite


def absorbs_transpose(flatten: Node, shape: Shape, permutation: Permutation) -> bool:
    """Whether `flatten` only feeds dense layers, and transposing a tensor of `shape` only shuffles their features."""
    if not isinstance(flatten.op, Reshape) or not all(map(is_dense, flatten.output.users)):
        return False
    rows = flatten.output.size // flatten.output.shape[-1]
    ends = list(accumulate(then(shape, permutation), mul, initial=1))
    return rows in ends and permutation[: ends.index(rows)] == identity(ends.index(rows))


@rewrite(is_op(Conv)(is_op(Reshape, node="flatten")(is_op(Transpose, op="shuffle")(X))))
def fold_transpose_into_dense(node: Node, flatten: Node, shuffle: Transpose, x: Value) -> Value | None:
    """flatten(transpose(x, p)) @ w == flatten(x) @ transpose(w, inverse(p))"""
    (_, weights, bias), permutation = node.inputs, shuffle.permutation
    if not absorbs_transpose(flatten, x.shape, permutation):
        return None
    if moves_elements(permutation, x.shape):
        shape = flatten.inputs[0].shape
        features = (n if prod(shape[axis:]) <= weights.shape[-1] else 1 for axis, n in enumerate(shape))
        filters = reshape(weights, (bias.size, *features))
        weights = reshape(transpose(filters, (0, *(axis + 1 for axis in inverse(permutation)))), weights.shape)
    return node.rebuilt(reshape(x, flatten.output.shape), weights, bias)
