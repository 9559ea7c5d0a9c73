"""Building graphs. Calling an operator on values infers the result's type, and computes it if it is constant."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from nnc.errors import Error, InvalidModel
from nnc.ir import limits
from nnc.ir.node import Node, Value
from nnc.ir.types import Array, TensorType

Operand = Value | Array | np.generic | float


class DivisionByZero(Error):
    """Of integers. Constants that cause it are not folded, for they may lie in a branch that is never taken."""


def constant(data: npt.ArrayLike, dtype: npt.DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(data, dtype).view()
    array.flags.writeable = False  # Copies of a graph share their constants.
    return Value(TensorType(array.shape, array.dtype), name, data=array)


def placeholder(name: str, shape: Sequence[int], dtype: npt.DTypeLike = np.float32) -> Value:
    """A value that a graph can take as an input."""
    return Value(TensorType(tuple(shape), np.dtype(dtype)), name)


@dataclass(frozen=True)
class Op(ABC):
    """An operator with its attributes, which are the dataclass's fields. Equal operators compute the same."""

    foldable: ClassVar[bool] = True

    @abstractmethod
    def infer(self, *inputs: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """The result types for these input types, or `InvalidModel`."""

    @abstractmethod
    def evaluate(self, *inputs: Any, **_: Any) -> Array | tuple[Array, ...]:
        """The operator's meaning, on numpy arrays. It must not change them."""

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        """Arithmetic operations by the textbook algorithm; a multiply-add counts as two."""
        return 0

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        """Whether a run can find these operands invalid. Such a node must not run where the model would not run it."""
        return False

    def result_types(self, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
        inferred = self.infer(*inputs)
        return inferred if isinstance(inferred, tuple) else (inferred,)

    def run(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        limits.spend_steps()
        with np.errstate(all="ignore"):  # Infinities and NaNs are ordinary results.
            results = self.evaluate(*inputs)
        return tuple(map(np.asarray, results if isinstance(results, tuple) else (results,)))

    def apply(self, *operands: Operand, name: str = "") -> tuple[Value, ...]:
        """The results of this operator on `operands`."""
        inputs = _as_values(operands)
        types = self.result_types([value.type for value in inputs])
        known = [value.data for value in inputs if value.data is not None]
        if self.foldable and len(known) == len(inputs):
            with suppress(DivisionByZero):
                return tuple(map(constant, self._fold(known, [value.type for value in inputs], types)))
        limits.spend_steps()
        if self.foldable and all(result.size == 0 for result in types):
            return tuple(constant(np.empty(result.shape, result.dtype)) for result in types)
        return Node(self, inputs, tuple(Value(result) for result in types), name).outputs

    def _fold(
        self, known: Sequence[Array], inputs: Sequence[TensorType], types: Sequence[TensorType]
    ) -> tuple[Array, ...]:
        limits.require_room(sum(result.nbytes for result in types))
        limits.spend_flops(self.flops(inputs, types[0]) if types else 0)
        results = self.run(known)
        limits.spend_bytes(sum(y.nbytes for y in results if not any(np.may_share_memory(x, y) for x in known)))
        return results

    def __call__(self, *operands: Operand, name: str = "") -> Value:
        (result,) = self.apply(*operands, name=name)
        return result

    @property
    def kind(self) -> str:
        """The operator's name, without its attributes."""
        return type(self).__name__

    def __str__(self) -> str:
        shown = [f for f in fields(self) if f.repr and (f.default is MISSING or getattr(self, f.name) != f.default)]
        attributes = ", ".join(f"{f.name}={getattr(self, f.name)}" for f in shown)
        return f"{self.kind}<{attributes}>" if attributes else self.kind


@dataclass(frozen=True)
class Output(Op):
    """Hands a value to the caller. As a node of its own it keeps the output's name, and counts as a user."""

    foldable: ClassVar[bool] = False

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x.copy()


def _as_values(operands: Sequence[Operand]) -> tuple[Value, ...]:
    """Arrays become constants. A Python number takes the type of the last operand that has one, if it fits."""
    typed = [x.dtype for x in operands if isinstance(x, Value | np.ndarray | np.generic)]
    dtype = typed[-1] if typed else None
    if dtype is not None and dtype.kind != "f" and any(type(x) is float and not x.is_integer() for x in operands):
        raise InvalidModel(f"expected a floating-point tensor, not {dtype}")
    return tuple(
        x if isinstance(x, Value) else constant(x, None if isinstance(x, np.ndarray | np.generic) else dtype)
        for x in operands
    )
