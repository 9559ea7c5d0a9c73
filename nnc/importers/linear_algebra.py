"""Einsum as transposes, sums and matrix products, and small determinants and inverses as Gauss-Jordan elimination."""

import re
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.importers.layers import places_along
from nnc.ir import INT32, INT64, Extent, Value, constant, fixed, limits
from nnc.ops.checks import require_float

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")

_STEPS_PER_COLUMN = 20


class _Term(NamedTuple):
    """A tensor with a label for each axis: a letter, or for the axes of an ellipsis their number from its end."""

    value: Value
    labels: list[str]

    def extents(self, labels: list[str]) -> list[Extent]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: list[str]) -> Value:
        return ops.transpose(self.value, map(self.labels.index, labels))


def einsum(*operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    ops.require(len(texts) == len(operands), f"the equation {equation!r} does not fit {len(operands)} inputs")
    terms = [_Term(x, _labels(text, x.rank)) for x, text in zip(operands, texts, strict=True)]
    used = [label for term in terms for label in term.labels]
    if not arrow:
        right = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    ellipsis_rank = len({label for label in used if label.isdigit()}) if "..." in right else 0
    wanted = _labels(right, len(right.replace("...", "")) + ellipsis_rank)
    ops.require(len(set(wanted) & set(used)) == len(wanted), f"the result of the equation {equation!r} is invalid")

    result, *rest = map(_diagonal, terms)
    while rest:
        other, *rest = rest
        result = _product(result, other, kept={*wanted, *(label for term in rest for label in term.labels)})
    return _summed(result, set(wanted)).arranged(wanted)


def _labels(text: str, rank: int) -> list[str]:
    match = _TERM.fullmatch(text)
    before, ellipsis, after = match.groups() if match else ("", "", "")
    unnamed = rank - len(before) - len(after)
    fits = match is not None and (unnamed >= 0 if ellipsis else unnamed == 0)
    ops.require(fits, f"the term {text!r} of its equation does not fit rank {rank}")
    return [*before, *map(str, range(unnamed, 0, -1)), *after]


def _diagonal(term: _Term) -> _Term:
    """Where a label repeats, only the elements whose indices agree."""
    labels, shape = list(dict.fromkeys(term.labels)), term.value.shape
    if labels == term.labels:
        return term
    ops.require(tuple(term.extents(term.labels)) == shape, f"{term.value.type} has no such diagonal")
    steps = (
        ops.Mul(places_along(shape[axis], labels.index(label), len(labels), INT32), prod(shape[axis + 1 :]))
        for axis, label in enumerate(term.labels)
    )
    return _Term(ops.Gather(0)(ops.reshape(term.value, [term.value.size]), reduce(ops.Add, steps)), labels)


def _summed(term: _Term, kept: set[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    value = ops.squeeze(ops.Reduce("sum", axes)(term.value), axes) if axes else term.value
    return _Term(value, [label for label in term.labels if label in kept])


def _without_broadcast_axes(term: _Term, other: _Term) -> _Term:
    shared = [label for label in term.labels if label in other.labels]
    stretched = [label for label in shared if term.extents([label]) == [1] != other.extents([label])]
    value = ops.squeeze(term.value, map(term.labels.index, stretched))
    return _Term(value, [label for label in term.labels if label not in stretched])


def _product(a: _Term, b: _Term, kept: set[str]) -> _Term:
    a, b = _without_broadcast_axes(a, b), _without_broadcast_axes(b, a)
    a, b = _summed(a, {*kept, *b.labels}), _summed(b, {*kept, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    ops.require(a.extents(shared) == b.extents(shared), f"its inputs disagree on the axes {''.join(shared)!r}")
    batch, inner = [label for label in shared if label in kept], [label for label in shared if label not in kept]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))

    def matrices(term: _Term, down: list[str], across: list[str]) -> Value:
        shape = (*term.extents(batch), prod(term.extents(down)), prod(term.extents(across)))
        return ops.reshape(term.arranged(batch + down + across), shape)

    multiply = ops.MatMul() if inner else ops.Mul
    product = multiply(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(ops.reshape(product, a.extents(batch + rows) + b.extents(columns)), batch + rows + columns)


def determinant(x: Value) -> Value:
    _require_square(x)
    return ops.reshape(_eliminated(x, passes_zeros=True)[1], x.shape[:-2])


def solve(x: Value, right: Value) -> Value:
    """The result for a singular matrix is not finite."""
    size = _require_square(x)
    reduced, _ = _eliminated(ops.concat([x, right], -1), passes_zeros=False)
    return ops.slice_axes(reduced, {x.rank - 1: slice(size, None)})


def inverse(x: Value) -> Value:
    size = _require_square(x)
    return solve(x, ops.broadcast_to(constant(np.eye(size), x.dtype), x.shape))


def _require_square(x: Value) -> int:
    require_float(x.type)
    ops.require(x.rank >= 2 and x.shape[-1] == x.shape[-2], f"expected square matrices, not {x.type}")
    limits.require_steps(_STEPS_PER_COLUMN * (size := fixed(x.shape[-1])))
    return size


def _eliminated(x: Value, passes_zeros: bool) -> tuple[Value, Value]:
    """x with its first columns turned into the identity, and their determinant [..., 1, 1]."""
    down, across = x.rank - 2, x.rank - 1
    rows = limits.arange(fixed(x.shape[down]), INT64)[:, None]
    product = ops.broadcast_to(constant(1, x.dtype), (*x.shape[:down], 1, 1))
    for k in range(len(rows)):
        column = {across: slice(k, k + 1)}
        best = ops.ArgReduce(down, "max")(ops.Where(rows >= k, ops.Abs(ops.slice_axes(x, column)), -1))
        is_best = ops.Equal(best, rows)
        leading = ops.Reduce("sum", (down,))(ops.Where(is_best, x, 0))
        x = ops.Where(is_best, ops.slice_axes(x, {down: slice(k, k + 1)}), x)
        pivot = ops.slice_axes(leading, column)
        product = ops.Mul(product, ops.Where(ops.Equal(best, k), pivot, ops.Neg(pivot)))
        leading = ops.Div(leading, ops.Where(ops.Equal(pivot, 0), 1, pivot) if passes_zeros else pivot)
        x = ops.Where(rows == k, leading, ops.Sub(x, ops.Mul(ops.slice_axes(x, column), leading)))
    return x, product
