"""Operators that a user defines. docs/custom-operators.md is their manual."""

import inspect
import operator
import os
import re
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from nnc.errors import Error, Unsupported
from nnc.ir import Array, Op, TensorType, Value
from nnc.ops.checks import require

Scalar = int | float | str
Attribute = Scalar | bytes | tuple[Scalar, ...]

C_SUFFIXES, CPP_SUFFIXES = (".c",), (".cc", ".cpp", ".cxx")
_ROLES = {"infer": "shape rule", "evaluate": "numpy function", "scratch_bytes": "scratch rule"}


@dataclass(frozen=True, eq=False)
class CustomOperator:
    """An operator that nnc does not know, under the `name` that models use for it, in any ONNX `domain` or in one.

    Each function takes the operands by position, and the attributes that it names by keyword. `infer` receives
    objects with `shape`, `dtype` and, for a constant, `data`; it returns (shape, dtype), or a list of those.
    `evaluate` receives arrays, and returns one or a list. `scratch_bytes`, if given, receives what `infer` does.
    `source` is a C or C++ file that defines `function`, by default called `name`, as nnc_custom.h declares it.
    """

    name: str
    _: KW_ONLY
    infer: Callable[..., Any]
    evaluate: Callable[..., Any]
    source: str | os.PathLike[str]
    function: str | None = None
    domain: str | None = None
    scratch_bytes: Callable[..., int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise Error(f"a custom operator's name must be the text that models use, not {self.name!r}")
        for role, function in self._functions().items():
            if not callable(function):
                raise Error(f"`{role}` of {self} must be a function, not {function!r}")
        if not isinstance(self.domain, str | None):
            raise Error(f"`domain` of {self} must be text or None, not {self.domain!r}")
        if not isinstance(self.source, str | os.PathLike) or self.path.suffix not in (*C_SUFFIXES, *CPP_SUFFIXES):
            raise Error(f"`source` of {self} must be the path of a .c, .cc, .cpp or .cxx file, not {self.source!r:.80}")
        if not isinstance(self.symbol, str) or not re.fullmatch(r"[A-Za-z_]\w*", self.symbol, re.ASCII):
            raise Error(f"{self.symbol!r} cannot name the C function of {self}", "name it with `function`")

    def __str__(self) -> str:
        return f"the custom operator {self.name!r}"

    @property
    def path(self) -> Path:
        return Path(self.source)

    @property
    def symbol(self) -> str:
        return self.name if self.function is None else self.function

    def names_attribute(self, name: str) -> bool:
        return any(name in _parameters(function) for function in self._functions().values())

    def apply(self, operands: Sequence[Value | None], attributes: Mapping[str, object]) -> tuple[Value, ...]:
        """One use of the operator. None is an omitted operand."""
        complete = {name: _attribute(name, x) for name, x in self._with_defaults(len(operands), attributes).items()}
        inferred = self.call("infer", operands, complete)
        is_single = not isinstance(inferred, list | tuple) or not all(map(_is_description, inferred))
        results = tuple(map(self._result_type, [inferred] if is_single else inferred))
        if not results:
            raise Error(f"the shape rule of {self} returned no results")
        scratch = self.call("scratch_bytes", operands, complete) if self.scratch_bytes else 0
        if not isinstance(scratch, int | np.integer) or not 0 <= scratch < 2**31 - 2**10:
            raise Error(f"the scratch rule of {self} returned {scratch!r}, not a number of bytes below 2 GiB")
        types = tuple(TensorType(x.shape, x.dtype) if x else None for x in operands)
        op = Custom(self, tuple(sorted(complete.items())), types, results, int(scratch))
        return op.apply(*filter(None, operands))

    def call(self, role: str, operands: Sequence[object], attributes: Mapping[str, Attribute]) -> Any:
        function = self._functions()[role]
        named = _parameters(function)
        wanted = {name: x for name, x in attributes.items() if name in named or _takes_any(function)}
        try:
            return function(*operands, **wanted)
        except Exception as failure:  # The user's code may raise anything.
            raise Error(f"the {_ROLES[role]} of {self} failed: {describe_failure(failure)}") from failure

    def _functions(self) -> dict[str, Callable[..., Any]]:
        optional = {} if self.scratch_bytes is None else {"scratch_bytes": self.scratch_bytes}
        return {"infer": self.infer, "evaluate": self.evaluate, **optional}

    def _with_defaults(self, operand_count: int, given: Mapping[str, object]) -> dict[str, object]:
        """All three functions and the kernel must see the same values, wherever a default is written."""
        functions = self._functions().values()
        if not any(map(_takes_any, functions)) and (unknown := [x for x in given if not self.names_attribute(x)]):
            hint = f"give the functions of {self} a keyword parameter for each attribute"
            raise Unsupported(f"its plugin does not take the attribute {', '.join(map(repr, unknown))}", hint)
        defaults: dict[str, object] = {}
        for function in functions:
            for position, (name, parameter) in enumerate(_parameters(function).items()):
                is_operand = position < operand_count and parameter.kind is not parameter.KEYWORD_ONLY
                if is_operand or name in given or parameter.default is parameter.empty or parameter.default is None:
                    continue
                if not np.array_equal(defaults.setdefault(name, parameter.default), parameter.default):  # type: ignore[arg-type]
                    raise Error(f"the functions of {self} have different defaults for {name!r}")
        return defaults | dict(given)

    def _result_type(self, described: Any) -> TensorType:
        try:
            shape, dtype = (described.shape, described.dtype) if hasattr(described, "dtype") else described
            if dtype is not None:
                return TensorType(tuple(map(operator.index, shape)), np.dtype(dtype))
        except (TypeError, ValueError):
            pass
        hint = "return (shape, dtype), such as ((1, 4), 'float32'), or a list of those"
        raise Error(f"the shape rule of {self} returned {described!r:.200}", hint)


@dataclass(frozen=True)
class Custom(Op):
    """One use of a custom operator. It is never folded, so compiled code always runs the user's kernel."""

    foldable: ClassVar[bool] = False

    operator: CustomOperator = field(repr=False)
    attributes: tuple[tuple[str, Attribute], ...]
    operands: tuple[TensorType | None, ...] = field(repr=False)  # The node has inputs only for those that are given.
    results: tuple[TensorType, ...] = field(repr=False)
    scratch_bytes: int = 0

    @property
    def kind(self) -> str:
        return self.operator.name

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        expected = [(x.shape, x.dtype) for x in self.operands if x]
        require([(x.shape, x.dtype) for x in inputs] == expected, f"the operands of {self.operator} have changed")
        return self.results

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        given = map(_read_only, inputs)
        returned = self.operator.call("evaluate", [x and next(given) for x in self.operands], dict(self.attributes))
        arrays = list(returned) if isinstance(returned, list | tuple) else [returned]
        who = f"the numpy function of {self.operator}"
        if len(arrays) != len(self.results):
            raise Error(f"{who} returned {len(arrays)} result(s), and its shape rule {len(self.results)}")
        for array, result in zip(arrays, self.results, strict=True):
            if not isinstance(array, np.ndarray | np.generic):
                raise Error(f"{who} returned {array!r:.200}, not an array")
            if array.shape != result.shape or not _holds(array, result):
                raise Error(f"{who} returned {array.dtype}{list(array.shape)}, but its shape rule says {result}")
        return tuple(np.asarray(array, result.dtype) for array, result in zip(arrays, self.results, strict=True))


def describe_failure(failure: BaseException) -> str:
    """The exception, and the outermost line of the user's code behind it."""
    frames = traceback.extract_tb(failure.__traceback__)[1:]
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(failure).__name__}: {failure.message if isinstance(failure, Error) else failure}{where}"


def _holds(array: Array | np.generic, result: TensorType) -> bool:
    """Floats may have another precision, and integers another width if every value fits."""
    if array.dtype.kind in "iu" and result.dtype.kind in "iu":
        return np.array_equal(array.astype(result.dtype), array)
    return array.dtype.kind == result.dtype.kind


def _is_description(x: object) -> bool:
    """Whether it is meant as a whole (shape, dtype), and not as either half."""
    is_pair = isinstance(x, list | tuple) and len(x) == 2 and isinstance(x[0], Collection)
    return is_pair or isinstance(x, Value | np.ndarray)


def _attribute(name: str, value: object) -> Attribute:
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    elements: list[Any] = list(plain) if isinstance(plain, list | tuple) else [plain]
    are_numbers = all(isinstance(x, float) or (isinstance(x, int) and -(2**63) <= x < 2**63) for x in elements)
    if not (are_numbers or isinstance(plain, bytes) or all(isinstance(x, str) for x in elements)):
        message = f"its attribute {name!r} is not a number, text, or a list of either"
        raise Unsupported(message, "pass a tensor to a custom operator as an operand")
    return tuple(elements) if isinstance(plain, list | tuple) else elements[0]


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Such as numpy's own functions.
        return {}


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(function).values())


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
