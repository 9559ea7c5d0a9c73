"""C++ as data. Types are hashable, so that equal layers share one kernel instantiation; users' text stays text."""

import math
import re
from dataclasses import dataclass

import numpy as np

from nnc.ir import Array, DType

# Becomes a `static constexpr` bool, int or float, or an array of one or two dimensions of them. None is empty.
Constant = bool | int | float | tuple["Constant", ...]


@dataclass(frozen=True)
class Method:
    """A static member function: `static <signature> { <body> }`."""

    signature: str
    body: tuple[str, ...]


@dataclass(frozen=True)
class Struct:
    """A struct that the generated source defines. Its name is `role` and a number."""

    role: str
    constants: tuple[tuple[str, Constant], ...]
    methods: tuple[Method, ...] = ()


@dataclass(frozen=True)
class Instance:
    """`nnc::template<arguments...>`, from the runtime's `header`. A string argument is a type, spelled out."""

    template: str
    header: str
    arguments: tuple["Instance | Struct | int | str", ...]


def struct(role: str, *methods: Method, **constants: Constant) -> Struct:
    return Struct(role, tuple(constants.items()), methods)


def element_type(dtype: DType) -> str:
    named = {"bool": "bool", "float16": "nnc::Half", "float32": "float", "float64": "double"}
    return named.get(dtype.name, f"{dtype.name}_t")


def literal(scalar: Array | np.generic) -> str:
    """An expression of exactly this type and value."""
    dtype, value = scalar.dtype, scalar.item()
    if dtype.kind == "b":
        return str(value).lower()
    if dtype.kind != "f":
        # The most negative integer has no literal of its own.
        digits = f"{value + 1} - 1" if value == -(2**63) else f"{value}{'u' * (dtype.kind == 'u')}"
        return f"{element_type(dtype)}({digits})"
    suffix = "" if dtype.itemsize == 8 else "f"
    if math.isnan(value):
        text = f'__builtin_nan{suffix}("")'
    elif math.isinf(value):
        text = f"{'-' * (value < 0)}__builtin_inf{suffix}()"
    else:
        text = f"{np.float32(value)!s}f" if suffix else repr(value)
    return f"nnc::cast<nnc::Half>({text})" if dtype.itemsize == 2 else text


def comment(text: str) -> str:
    """For a C or C++ comment of either kind: nothing in it can end, continue or nest one."""
    escaped = text.encode("unicode_escape").decode("ascii")
    escaped = re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", lambda match: f"\\x{ord(match[0]):02x}", escaped)
    return escaped.replace(r"\\", r"\x5c")


def string_literal(text: str) -> str:
    """A C string with the UTF-8 of `text`. Octal escapes, unlike hexadecimal ones, cannot swallow what follows."""
    data = text.encode(errors="backslashreplace").replace(b"\0", rb"\0")
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data) + '"'
