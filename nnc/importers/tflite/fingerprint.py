"""FarmHash's Fingerprint64 of short keys, in elementwise operators."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from nnc import ops
from nnc.ir import Operand, Value

MOST_WORDS = 16

_K1, _K2 = 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprint(words: Sequence[Value]) -> Value:
    """Of the keys that are made of one element of each of two to `MOST_WORDS` uint32 tensors."""
    wide = [ops.Cast(np.dtype(np.uint64))(word) for word in words]
    factor = _K2 + 8 * len(words)

    def at(word: int, times: int = 1) -> Value:
        return ops.Mul(ops.Or(wide[word], ops.ShiftLeft(wide[word + 1], 32)), times)

    def mixed(u: Value, v: Value) -> Value:
        for other in v, v:
            u = ops.Mul(ops.Xor(u, other), factor)
            u = ops.Xor(u, ops.ShiftRight(u, 47))
        return ops.Mul(u, factor)

    def round_(a: Value, b: Value, c: Value, d: Value, salt: Operand) -> tuple[Value, Value]:
        u = _sum(_rotated(_sum(a, b), 43), _rotated(c, 30), d)
        return u, mixed(u, _sum(a, _rotated(ops.Add(b, salt), 18), c))

    if len(words) <= 4:
        a, b = ops.Add(at(0), _K2), at(-2)
        return mixed(_sum(ops.Mul(_rotated(b, 37), factor), a), ops.Mul(_sum(_rotated(a, 25), b), factor))
    first = at(0, _K1 if len(words) <= 8 else _K2)
    y, z = round_(first, at(2), at(-2, factor), at(-4, _K2), _K2)
    if len(words) <= 8:
        return z
    return round_(at(4, factor), at(6), ops.Mul(_sum(y, at(-8)), factor), ops.Mul(_sum(z, at(-6)), factor), first)[1]


def _sum(*terms: Value) -> Value:
    return reduce(ops.Add, terms)


def _rotated(x: Value, right: int) -> Value:
    return ops.Or(ops.ShiftRight(x, right), ops.ShiftLeft(x, 64 - right))
