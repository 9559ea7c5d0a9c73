"""Attention and rotary embeddings. Their tensors are [batch, heads, positions, depth]."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nnc.ir import BOOL, INT32, Array, Extent, Op, Shape, TensorType
from nnc.ops.checks import require, require_float
from nnc.ops.reduction import matrix_product

T = TypeVar("T")


class Guard(IntEnum):
    """Which queries give zeros where their softmax is not a number."""

    NONE = 0
    EMPTY = 1  # Those whose scores are all minus infinity.
    NAN = 2  # All of them.

    def __str__(self) -> str:
        return self.name.lower()


class AttentionOperands(NamedTuple, Generic[T]):
    queries: T
    keys: T
    values: T
    masks: Sequence[T] = ()
    span: Sequence[T] = ()
    sinks: Sequence[T] = ()


@dataclass(frozen=True)
class Attention(Op):
    """softmax(scale * queries @ transpose(keys)) @ values. Adjacent heads of queries may share a head of keys.

    Before the softmax, these apply to the scores in turn. Their operands have rank 4, and broadcast.

    - `softcap`, unless it is 0: softcap * tanh(scores / softcap).
    - A mask for each of `fills`. For None it is added. Otherwise it is boolean, and where it is false the score is that
      fill.
    - With `has_spans`, two operands of int32: for each query the first key that it sees, and the one after the last.
      That is causality, a sliding window or a length. What a value that no query sees holds does not matter; one that
      only other queries see must be finite.
    - With `has_sinks`, one more score for each query, which has no value.
    """

    scale: float
    softcap: float = 0.0
    fills: tuple[float | None, ...] = ()
    has_spans: bool = False
    has_sinks: bool = False
    guard: Guard = Guard.NONE

    def split(self, inputs: Sequence[T]) -> AttentionOperands[T]:
        span = 3 + len(self.fills)
        sinks = span + 2 * self.has_spans
        require(len(inputs) == sinks + self.has_sinks, f"{self} does not take {len(inputs)} operands")
        return AttentionOperands(inputs[0], inputs[1], inputs[2], inputs[3:span], inputs[span:sinks], inputs[sinks:])

    def infer(self, *inputs: TensorType) -> TensorType:
        q, k, v, masks, span, sinks = self.split(inputs)
        require_float(q, k, v, *sinks)
        require(
            q.rank == k.rank == v.rank == 4
            and (q.shape[0], q.shape[3]) == (k.shape[0], k.shape[3])
            and k.shape[:3] == v.shape[:3]
            and (q.shape[1] == k.shape[1] or (k.shape[1] != 0 and q.shape[1] % k.shape[1] == 0)),
            f"the queries {q}, the keys {k} and the values {v} do not fit one another",
        )
        scores = q.with_shape((*q.shape[:3], k.shape[2]))
        for mask, fill in zip(masks, self.fills, strict=True):
            fits = mask.dtype == (q.dtype if fill is None else BOOL) and _broadcasts(mask, scores.shape)
            require(fits, f"the mask {mask} does not fit the scores {scores}")
        require(all(x.dtype == INT32 for x in span), "the bounds of the keys are not int32")
        for x in *span, *sinks:
            require(_broadcasts(x, (*q.shape[:3], 1)), f"{x} does not have one number for each of the queries {q}")
        return q.with_shape((*q.shape[:3], v.shape[3]))

    def evaluate(self, *inputs: Array) -> Array:
        q, k, v, masks, span, sinks = self.split(inputs)
        k, v = (np.repeat(x, q.shape[1] // max(x.shape[1], 1), 1) for x in (k, v))
        scores = matrix_product(q * q.dtype.type(self.scale), k.swapaxes(2, 3))
        if self.softcap:
            scores = np.tanh(scores / self.softcap) * self.softcap
        for mask, fill in zip(masks, self.fills, strict=True):
            scores = scores + mask if fill is None else np.where(mask, scores, q.dtype.type(fill))
        if span:
            sees = (span[0] <= np.arange(k.shape[2])) & (np.arange(k.shape[2]) < span[1])
            scores, v = np.where(sees, scores, -np.inf), np.where(np.expand_dims(sees.any(2), 3), v, 0)
        sink = sinks[0] if sinks else q.dtype.type(-np.inf)
        peak = np.maximum(scores.max(3, keepdims=True, initial=np.finfo(q.dtype).min), sink)
        weights = np.exp(scores - peak)
        total = (weights.sum(3, np.float64, keepdims=True) + np.exp(sink - peak)).astype(q.dtype)
        is_guarded = {Guard.NONE: False, Guard.EMPTY: total == 0, Guard.NAN: ~(total > 0)}[self.guard]
        return np.where(is_guarded | (k.shape[2] == 0), 0, matrix_product(weights, v) / total)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        (batch, heads, queries, depth), keys = inputs[0].shape, inputs[1].shape[2]
        return 2 * batch * heads * queries * keys * (depth + result.shape[3])


@dataclass(frozen=True)
class Rotary(Op):
    """x * cos + partners(x) * sin, over as much of the depth as `cos` and `sin` have. The rest is left as it is.

    The partners of a pair (a, b) are (-b, a). A pair is two neighbours, or else one element of each half.
    """

    is_interleaved: bool = False

    def infer(self, x: TensorType, cos: TensorType, sin: TensorType) -> TensorType:
        require_float(x, cos, sin)
        fits = x.rank == cos.rank == 4 and cos.shape == sin.shape and _broadcasts(cos, (*x.shape[:3], cos.shape[3]))
        require(fits and cos.shape[3] % 2 == 0 and cos.shape[3] <= x.shape[3], f"{cos} and {sin} cannot rotate {x}")
        return x

    def halves(self, turned: Extent) -> tuple[slice, slice]:
        """Where the first elements of the pairs lie, and the second."""
        if self.is_interleaved:
            return slice(0, turned, 2), slice(1, turned, 2)
        return slice(0, turned // 2), slice(turned // 2, turned)

    def evaluate(self, x: Array, cos: Array, sin: Array) -> Array:
        result, (a, b) = x.copy(), self.halves(cos.shape[3])
        result[..., a] = x[..., a] * cos[..., a] - x[..., b] * sin[..., a]
        result[..., b] = x[..., b] * cos[..., b] + x[..., a] * sin[..., b]
        return result

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        return 3 * result.size


def _broadcasts(x: TensorType, shape: Shape) -> bool:
    return x.rank == len(shape) and all(have in (1, want) for have, want in zip(x.shape, shape, strict=True))
