"""Building graphs. Calling an operator on values infers the result's type, and computes it if it is constant."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import numpy.typing as npt

from nnc.errors import Error, InvalidModel
from nnc.ir import limits
from nnc.ir.dims import Dim, Extent, Size, Undecided, least, most
from nnc.ir.node import Node, Value
from nnc.ir.sizing import is_sized
from nnc.ir.types import INT32, INT64, Array, DType, TensorType

Operand = Value | Array | np.generic | float | Dim

_MOST_EXTENTS = 256  # Shapes, pads and the like. Longer lists are data.


class DivisionByZero(Error):
    """Of integers. Constants that cause it are not folded, for they may lie in a branch that is never taken."""


def constant(data: npt.ArrayLike | Dim | Sequence[Extent], dtype: npt.DTypeLike | None = None, name: str = "") -> Value:
    """If sizes are among the numbers, they become `Extents`."""
    if (given := np.asarray(data)).dtype == object and any(isinstance(x, Dim) for x in given.flat):
        numbers = tuple(x.item() if isinstance(x, np.generic) else x for x in given.flat)
        return Extents(numbers, TensorType(given.shape, np.dtype(dtype or INT64)))(name=name)
    array = np.asarray(data, dtype).view()
    array.flags.writeable = False  # Copies of a graph share their constants.
    return Value(TensorType(array.shape, array.dtype), name, data=array)


def empty(type_: TensorType) -> Value:
    """A tensor without elements. Its other extents may depend on the sizes, as those of no constant do."""
    return Extents((), type_)() if is_sized(type_) else constant(np.empty(type_.shape, type_.dtype))


def symbolic(value: Value) -> Array | None:
    """The elements of a small constant or of `Extents`, as Python's numbers and `Dim`s."""
    if value.data is not None:
        return value.data.astype(object) if value.data.size <= _MOST_EXTENTS else None
    if value.producer and isinstance(op := value.producer.op, Extents) and not is_sized(value.shape):
        return np.array(op.numbers, object).reshape(value.type.largest_shape)
    return None


def placeholder(name: str, shape: Sequence[Extent], dtype: npt.DTypeLike = np.float32) -> Value:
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

    def evaluate_symbolic(self, *inputs: Array, dtype: DType) -> Array | None:
        """The same on the arrays that `symbolic` gives, for a result of `dtype`; None if extents cannot express it."""
        return None

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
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
        if self.foldable and len(known) == len(inputs) and not is_sized(self):
            with suppress(DivisionByZero):
                return tuple(map(constant, self._fold(known, [value.type for value in inputs], types)))
        limits.spend_steps()
        if self.foldable and all(result.size == 0 for result in types):
            return tuple(map(empty, types))
        if self.foldable and len(types) == 1 and (folded := self._fold_extents(inputs, types[0])):
            return (folded,)
        return Node(self, inputs, tuple(Value(result) for result in types), name).outputs

    def _fold(
        self, known: Sequence[Array], inputs: Sequence[TensorType], types: Sequence[TensorType]
    ) -> tuple[Array, ...]:
        limits.require_room(sum(result.nbytes for result in types))
        limits.spend_flops(most(self.flops(inputs, types[0])) if types else 0)
        results = self.run(known)
        limits.spend_bytes(sum(y.nbytes for y in results if not any(np.may_share_memory(x, y) for x in known)))
        return results

    def _fold_extents(self, inputs: Sequence[Value], result: TensorType) -> Value | None:
        computed = [x.producer for x in inputs if x.data is None]
        if not computed or not all(node and isinstance(node.op, Extents) for node in computed):
            return None
        known = [array for array in map(symbolic, inputs) if array is not None]
        if len(known) < len(inputs) or is_sized(self) or result.size > _MOST_EXTENTS:
            return None
        with suppress(Undecided):
            if (numbers := self.evaluate_symbolic(*known, dtype=result.dtype)) is not None:
                numbers = np.asarray(numbers, object)
                return constant(numbers, result.dtype) if all(_holds(result.dtype, x) for x in numbers.flat) else None
        return None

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


@dataclass(frozen=True)
class Extents(Op):
    """A small tensor that depends on nothing but the sizes, such as a shape."""

    foldable: ClassVar[bool] = False

    numbers: tuple[Extent | float, ...]
    type: TensorType = field(repr=False)

    def infer(self) -> TensorType:
        return self.type

    def evaluate(self) -> Array:
        return np.array(self.numbers, self.type.dtype).reshape(self.type.largest_shape)


@dataclass(frozen=True)
class Count(Op):
    """From here on, `size` is the operand. A graph makes these nodes for its `counts`, and nothing reads them."""

    foldable: ClassVar[bool] = False

    size: Size

    @property
    def problem(self) -> str:
        return f"the data makes the size {self.size.name!r} leave its bounds, {self.size.bounds_text}"

    def infer(self, number: TensorType) -> TensorType:
        if number.size != 1 or number.dtype.kind != "i":
            raise InvalidModel(f"the count {number} is not one integer")
        return TensorType((), INT32)

    def evaluate(self, number: Array) -> Array:
        if number.item() not in self.size.values:
            raise Error(f"{self.problem}: it is {number.item()}")
        return np.array(number.item(), INT32)

    def may_fail(self, inputs: Sequence[Value]) -> bool:
        return True


def _holds(dtype: DType, number: object) -> bool:
    """Whether the type holds a result exactly, so that folding neither wraps nor rounds where a run would."""
    if dtype.kind == "b":
        return isinstance(number, bool | np.bool_)
    if dtype.kind == "f" and isinstance(number, float):
        return bool(float(dtype.type(number)) == number)
    assert isinstance(number, int | Dim)
    whole = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else 0
    low, high = (-whole, whole) if whole else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(low <= least(number) and most(number) <= high)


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
