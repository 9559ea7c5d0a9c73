"""Recognise attention where a framework spelled it out.

Frameworks agree on two products with a softmax between them, and on little else. So the path from the second product
back to the first is followed step by step, and a layout tells which axis is which wherever it reshapes or transposes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isfinite, prod
from typing import NamedTuple

from nnc import ops
from nnc.ir import FLOAT32, Node, Shape, Value
from nnc.ops import Guard
from nnc.ops.strided import Layout, Moves, Run, merged, undone
from nnc.passes.attention.moves import moved, moved_compactly, source_and_moves
from nnc.passes.matching import Number, Var, X, is_op, producer
from nnc.passes.rewrite import Declined, rewrite

_MOST_STEPS = 24
_MOST_MASKS = 4
_VANISHING_FILL = -1e9  # A softmax gives such a score the weight 0, unless it has no other.

_IS_NUMBER = is_op(ops.Equal)(X, X)
_GUARDS = is_op(ops.Select)(is_op(ops.Not)(_IS_NUMBER), 0, X), is_op(ops.Select)(_IS_NUMBER, X, 0)
_SCALED = X * Number("factor"), X / Number("divisor")
_FILLED = is_op(ops.Select)(Var("keep"), X, Number("fill")), is_op(ops.Select)(Var("hide"), Number("fill"), X)


class _Mask(NamedTuple):
    value: Value
    fill: float | None
    shape: Shape  # Of the scores where it is applied.
    later_moves: int


@dataclass(frozen=True)
class _Path:
    """What lies between some scores and the second product."""

    moves: Moves = ()
    softmax: tuple[int, int] | None = None  # Its axis, and how many moves come after it.
    guard: Guard = Guard.NONE
    zeroed: _Mask | None = None  # It clears weights after the softmax.
    masks: tuple[_Mask, ...] = ()
    scale: float = 1.0
    softcap: float = 0.0

    def with_mask(self, value: Value, fill: float | None, scores: Value) -> "_Path":
        """(scores + mask) * scale == scores * scale + mask * scale"""
        if self.scale != 1:
            value, fill = (ops.Mul(value, self.scale), None) if fill is None else (value, fill * self.scale)
        return replace(self, masks=(_Mask(value, fill, scores.shape, len(self.moves)), *self.masks))

    def before(self, later_moves: int) -> Moves:
        return self.moves[: len(self.moves) - later_moves]


@rewrite(ops.MatMul)
def recognize_attention(node: Node) -> Value | Declined | None:
    """softmax(mask(scale * q @ transpose(k))) @ v == attention(q, k, v)"""
    if node.output.dtype != FLOAT32:
        return None
    declined = None
    for side in 0, 1:
        for product, path, is_shared in _paths(node.inputs[side], _Path(), _MOST_STEPS):
            if is_shared:
                declined = Declined("its scores or its weights are also needed elsewhere")
            elif result := _as_attention(product, path, node, side):
                return result
    return declined


def _paths(x: Value, path: _Path, steps: int, readers: int = 1) -> Iterator[tuple[Node, _Path, bool]]:
    """Each product that x comes from by way of a softmax, and whether anything else reads what lies between."""
    if x.producer is None or not steps:
        return
    is_shared = len(set(x.users)) > readers
    if path.softmax and isinstance(x.producer.op, ops.MatMul):
        yield x.producer, path, is_shared
    for earlier, longer in _steps_back(x, path):
        guards = longer.guard is not path.guard
        for product, whole, shared in _paths(earlier, longer, steps - 1, 1 + guards):
            yield product, whole, is_shared or shared


def _steps_back(x: Value, path: _Path) -> Iterator[tuple[Value, _Path]]:
    assert x.producer
    op, operands = x.producer.op, x.producer.inputs
    if isinstance(op, ops.Reshape | ops.Transpose):
        yield operands[0], replace(path, moves=(op, *path.moves))
    elif path.softmax:
        yield from ((scores, more) for scores, more in _score_steps(x, path) if scores.shape == x.shape)
    elif isinstance(op, ops.Softmax) and not op.log:
        yield operands[0], replace(path, softmax=(op.axis, len(path.moves)))
    elif path.guard is Guard.NONE and not path.zeroed:
        yield from ((weights, more) for weights, more in _weight_steps(x, path) if weights.shape == x.shape)


def _weight_steps(x: Value, path: _Path) -> Iterator[tuple[Value, _Path]]:
    for found in (found for form in _GUARDS for found in form.match(x, {})):
        yield found["x"], replace(path, guard=Guard.NAN)
    cleared = (X * is_op(ops.Cast)(Var("keep")), *_FILLED)
    for found in (found for form in cleared for found in form.match(x, {})):
        if found.get("fill", 0) == 0 and (keep := _kept(found)).dtype.kind == "b":
            yield found["x"], replace(path, zeroed=_Mask(keep, 0, x.shape, len(path.moves)))


def _score_steps(x: Value, path: _Path) -> Iterator[tuple[Value, _Path]]:
    if (scaled := _scaled(x)) and _is_ordinary(scale := path.scale * scaled[1]):
        yield scaled[0], replace(path, scale=scale)
    if path.softcap:
        return
    if (tanh := producer(x, ops.Tanh)) and path.scale > 0:
        yield tanh.inputs[0], replace(path, softcap=path.scale)
    if len(path.masks) == _MOST_MASKS:
        return
    for found in (X + Var("bias")).match(x, {}):
        yield found["x"], path.with_mask(found["bias"], None, x)
    for found in (X - Var("penalty")).match(x, {}):
        yield found["x"], path.with_mask(ops.Neg(found["penalty"]), None, x)
    for found in (found for form in _FILLED for found in form.match(x, {})):
        if found["fill"] == found["fill"]:
            yield found["x"], path.with_mask(_kept(found), found["fill"], x)


def _kept(found: dict[str, Value]) -> Value:
    return found["keep"] if "keep" in found else ops.Not(found["hide"])


def _scaled(x: Value) -> tuple[Value, float] | None:
    for found in (found for form in _SCALED for found in form.match(x, {})):
        number = found["factor" if "factor" in found else "divisor"]
        if found["x"].shape == x.shape and _is_ordinary(number):
            return found["x"], number if "factor" in found else 1 / number
    return None


def _is_ordinary(factor: float) -> bool:
    """Whether it can be applied earlier or later without overflow."""
    return isfinite(factor) and 2.0**-16 <= abs(factor) <= 2.0**16


def _as_attention(product: Node, path: _Path, last: Node, side: int) -> Value | None:
    """`side` is the operand of the last product that holds the weights."""
    assert path.softmax
    shape, weights = product.output.shape, last.inputs[side]
    at_softmax, at_end = Layout.of(shape, path.before(path.softmax[1])), Layout.of(shape, path.moves)
    dense = Layout.of(shape)
    if not (dense and at_softmax and at_end) or weights.shape[:-2] != last.output.shape[:-2]:
        return None
    (*lead, down, across), (*end_lead, end_down, end_across) = dense.axes, map(merged, at_end.axes)
    key_axis = merged(at_softmax.axes[path.softmax[0]])
    keys_come_first = key_axis != across
    in_product = (across, down) if keys_come_first else (down, across)
    if key_axis != in_product[1] or in_product != ((end_across, end_down) if side else (end_down, end_across)):
        return None
    if _flat(lead) != _flat(end_lead):
        return None

    # Heads are an axis of their own where any step has them so, for that is how masks broadcast.
    frames = (shape[:-2], weights.shape[:-2], *(mask.shape[:-2] for mask in path.masks))
    frame = max((frame for frame in frames if prod(frame) == prod(shape[:-2])), key=len)
    heads = (prod(frame[:-1]), prod(frame[-1:]))

    def by_head(x: Value, lead: Shape, transposes: bool) -> Value:
        x = ops.reshape(ops.broadcast_to(x, (*lead, *x.shape[-2:])), (*heads, *x.shape[-2:]))
        return ops.transpose(x, (0, 1, 3, 2)) if transposes else x

    to_scores: Moves = (ops.Reshape((*heads, *shape[-2:])), *[ops.Transpose((0, 1, 3, 2))] * keys_come_first)

    def placed(mask: _Mask) -> Value:
        return moved_compactly(mask.value, mask.shape, (*undone(shape, path.before(mask.later_moves)), *to_scores))

    fills, guard = [mask.fill for mask in path.masks], path.guard
    if path.zeroed:
        if not path.masks or not _only_clears_empty_rows(path.masks[-1], path.zeroed):
            return None
        fills[-1], guard = -float("inf"), Guard.EMPTY
    (left, left_scale), (right, right_scale) = map(_unscaled, product.inputs)
    q, k = by_head(left, shape[:-2], False), by_head(right, shape[:-2], True)
    q, k = (k, q) if keys_come_first else (q, k)
    v = by_head(last.inputs[1 - side], weights.shape[:-2], bool(side))
    op = ops.Attention(path.scale * left_scale * right_scale, path.softcap, tuple(fills), guard=guard)
    result = op(q, k, v, *map(placed, path.masks))
    return ops.reshape(ops.transpose(result, (0, 1, 3, 2)) if side else result, last.output.shape)


def _flat(axes: list[tuple[Run, ...]]) -> tuple[Run, ...]:
    return merged(run for runs in axes for run in runs)


def _only_clears_empty_rows(last: _Mask, zeroed: _Mask) -> bool:
    """Whether the weights are cleared where the last mask had made them vanish anyway."""
    first, second = ((each.producer.op, each.producer.inputs) if each.producer else each for each, *_ in (last, zeroed))
    is_same = first == second and (last.shape, last.later_moves) == (zeroed.shape, zeroed.later_moves)
    return is_same and last.fill is not None and last.fill <= _VANISHING_FILL


def _unscaled(x: Value) -> tuple[Value, float]:
    """move(x * factor) == move(x) * factor. Scaled keys would be a copy of the whole cache."""
    source, moves = source_and_moves(x)
    if source.sole_user and (scaled := _scaled(source)):
        return moved(scaled[0], moves), scaled[1]
    return x, 1.0
