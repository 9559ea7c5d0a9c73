"""The random operators of TensorFlow and TFLite. Two seeds of 0 mean that a layer has none."""

from collections.abc import Callable, Sequence

import numpy as np

from nnc.importers import random
from nnc.importers.counts import count
from nnc.importers.operands import known_extents, require_integers, require_rank
from nnc.importers.source import Converter
from nnc.ir import DType, Extent, Value


def _floats(distribution: Callable[[Sequence[Extent], DType, object], Value]) -> Converter:
    def convert(shape: Value, *, dtype: str = "float32", seed: int = 0, seed2: int = 0) -> Value:
        return distribution(_extents(shape), np.dtype(dtype), _own(seed, seed2))

    return convert


def _integers(shape: Value, low: Value, high: Value, *, seed: int = 0, seed2: int = 0) -> Value:
    return random.uniform_integers(_extents(shape), low, high, _own(seed, seed2))


def _multinomial(logits: Value, samples: Value, *, output_dtype: str = "int64", seed: int = 0, seed2: int = 0) -> Value:
    return random.multinomial(logits, count(samples), np.dtype(output_dtype), _own(seed, seed2))


def _extents(shape: Value) -> list[Extent]:
    require_integers(shape, "shape")
    require_rank(shape, 1, "shape")
    return known_extents(shape, "shape")


def _own(seed: int, seed2: int) -> tuple[int, int] | None:
    return (int(seed), int(seed2)) if seed or seed2 else None


CONVERTERS: dict[str, Converter] = {
    "Multinomial": _multinomial,
    "RandomStandardNormal": _floats(random.normal),
    "RandomUniform": _floats(random.uniform),
}
ONLY_IN_TENSORFLOW: dict[str, Converter] = {
    "RandomUniformInt": _integers,
    "TruncatedNormal": _floats(random.truncated_normal),
}
