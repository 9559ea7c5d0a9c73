"""A real tensor as a sum of scaled integer tensors and a constant."""

from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from nnc import ops
from nnc.ir import INT32, Array, Extent, Node, Value, constant, maximum, most
from nnc.ops.quantizing import known_data, stored_bytes, stored_form
from nnc.passes.legalize.windows import divisors
from nnc.passes.matching import compact, either_order
from nnc.passes.quantized.filters import INT32_LIMIT, largest_sums, with_bias
from nnc.passes.size_tables import at_every_size

BYTE_SPAN = 255
# The weights of a resize sum to 2 ** 11 on each axis, so that two axes of 8-bit values fit int32.
RESIZE_ONE = 2**11
_MOST_RESIZE_TAPS = 8  # The rounding of more weights could add up to over half a step.
# How many layers back a sum may reach. It bounds the number of terms, too.
_DEPTH = 6


@dataclass(frozen=True, eq=False)
class Term:
    """scale * (values - zero_point), where the int32 difference is at most `bound` in magnitude.

    A mean of bytes whose count depends on the sizes has that count as its `divisor`.
    """

    values: Value
    scale: Array
    bound: Array | float
    zero_point: Extent = 0
    divisor: Value | None = None

    @property
    def centred(self) -> Value:
        return ops.Sub(self.values, self.zero_point) if self.zero_point != 0 else self.values

    @property
    def reach(self) -> float:
        """A bound on the term's magnitude."""
        return float(np.max(np.abs(self.scale) * (BYTE_SPAN if self.divisor else self.bound)))


@dataclass(frozen=True, eq=False)
class Sum:
    terms: tuple[Term, ...]
    constant: Array = field(default_factory=lambda: np.zeros(()))

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.terms + other.terms, self.constant + other.constant)

    def __mul__(self, factor: Array | float) -> "Sum":
        return Sum(tuple(replace(term, scale=term.scale * factor) for term in self.terms), self.constant * factor)

    @property
    def only_term(self) -> Term | None:
        return self.terms[0] if len(self.terms) == 1 and not self.constant.any() else None

    def as_one_term(self) -> Term | None:
        """A convolution takes the constant as a bias, rounded to its sums' steps as in every runtime."""
        if self.only_term or len(self.terms) != 1 or not (term := self.terms[0]).scale.all():
            return self.only_term
        steps = np.rint(self.constant / term.scale)
        biased = with_bias(term.values, steps)
        return Term(biased, term.scale, term.bound + np.abs(steps)) if biased else None


def as_sum(x: Value, depth: int = _DEPTH) -> Sum | None:
    """None if x cannot be had by exact int32 arithmetic."""
    if term := _stored_term(x):
        return Sum((term,))
    if (node := x.producer) and depth and (found := _combined(node, depth - 1)):
        return found
    data = known_data(x)
    return None if data is None else Sum((), data.astype(np.float64))


def _stored_term(x: Value) -> Term | None:
    if (form := stored_form(x)) is None or form[0].data is not None or form[1].zero_point.size > 1:
        return None
    stored, grid = form
    scale, zero_point = grid.scale.astype(np.float64), int(grid.zero_point.item())
    if stored.dtype in ops.BYTES:
        return Term(ops.Cast(INT32)(stored), scale, BYTE_SPAN, zero_point)
    return Term(stored, scale, largest_sums(stored)) if stored.dtype == INT32 and not zero_point else None


def _combined(node: Node, depth: int) -> Sum | None:
    if isinstance(node.op, ops.AveragePool | ops.Reduce | ops.Resize):
        term = _summed(node)
        return Sum((term,)) if term and np.all(term.bound <= INT32_LIMIT) else None
    if isinstance(node.op, ops.Broadcast) and node.inputs[0].data is not None:
        return as_sum(node.inputs[0])
    if node.op not in (ops.Add, ops.Sub, ops.Neg, ops.Mul, ops.Div, ops.PRelu):
        return None
    sums = {}
    for operand in node.inputs:
        if (found := as_sum(operand, depth)) is None:
            return None
        sums[operand] = found
    first, last = sums[node.inputs[0]], sums[node.inputs[-1]]
    if node.op == ops.Neg:
        return first * -1
    if node.op in (ops.Add, ops.Sub):
        return first + last * (1 if node.op == ops.Add else -1)
    if node.op == ops.Div:
        return first * (1 / last.constant) if not last.terms and last.constant.all() else None
    if node.op == ops.PRelu:
        return _leaky(term, last.constant) if (term := first.as_one_term()) and not last.terms else None
    for x, factor in either_order(node):
        if not sums[factor].terms:
            return sums[x] * sums[factor].constant
    return _product(first.only_term, last.only_term) if first.only_term and last.only_term else None


def _product(a: Term, b: Term) -> Sum | None:
    product = Term(ops.Mul(a.centred, b.centred), a.scale * b.scale, np.max(a.bound) * np.max(b.bound))
    return Sum((product,)) if product.bound <= INT32_LIMIT and not (a.divisor or b.divisor) else None


def _leaky(x: Term, slope: Array) -> Sum | None:
    """prelu(x) == max(x, 0) + slope * min(x, 0)"""
    above = replace(x, values=ops.Max(x.values, x.zero_point))
    below = replace(x, values=ops.Min(x.values, x.zero_point), scale=x.scale * slope)
    return Sum((above, below)) if np.all(x.scale >= 0) else None


def _summed(node: Node) -> Term | None:
    if (form := stored_bytes(node.inputs[0])) is None:
        return None
    x, scale, zero_point, op = form[0], form[1].scale.astype(np.float64), int(form[1].zero_point), node.op
    if isinstance(op, ops.AveragePool) and op.window.rank <= 2:
        sums = node.rebuilt(x, op=ops.SumPool(op.window, zero_point))
        return _mean(Term(sums, scale, BYTE_SPAN * prod(op.window.kernel)), divisors(op, x))
    if isinstance(op, ops.Reduce) and op.reduction in ("sum", "mean"):
        count = prod(x.shape[axis] for axis in op.axes)
        sums = node.rebuilt(ops.Cast(INT32)(x), op=ops.Reduce("sum", op.axes))
        total = Term(sums, scale, BYTE_SPAN * max(most(count), 1), zero_point * count)
        return _mean(total, constant(maximum(count, 1), INT32)) if op.reduction == "mean" else total
    return _blended(node, x, scale, zero_point) if isinstance(op, ops.Resize) else None


def _mean(total: Term, count: Value) -> Term:
    return (
        replace(total, divisor=count) if count.data is None else replace(total, scale=total.scale / compact(count.data))
    )


def _blended(node: Node, x: Value, scale: Array, zero_point: int) -> Term | None:
    tables: list[Value] = []
    gain, bound = 1, float(BYTE_SPAN)
    for indices, weights in zip(node.inputs[1::2], node.inputs[2::2], strict=True):
        is_narrow = most(weights.shape[1]) <= _MOST_RESIZE_TAPS
        if not is_narrow or not (found := at_every_size(weights, lambda each: np.allclose(each.sum(axis=1), 1))):
            return None
        tables += [indices, _in_steps(weights)]
        steps = (np.diff(np.rint(np.cumsum(each, axis=1, dtype=np.float64) * RESIZE_ONE), prepend=0) for each in found)
        gain, bound = gain * RESIZE_ONE, bound * max(np.abs(each).sum(axis=1).max(initial=0) for each in steps)
    return Term(node.rebuilt(x, *tables), scale / gain, bound, zero_point * gain)


def _in_steps(weights: Value) -> Value:
    """Rounding the running sum of the weights keeps their total exact, so a flat image stays flat."""
    taps = ops.arange(weights.shape[1], INT32)
    wide = ops.Cast(np.dtype(np.float64))
    running = ops.MatMul()(wide(weights), wide(ops.LessEqual(ops.unsqueeze(taps, [1]), taps)))
    ends = ops.Cast(INT32)(ops.Round(ops.Mul(running, RESIZE_ONE)))
    return ops.Sub(ends, ops.pad(ends, [(0, 0), (1, -1)]))
