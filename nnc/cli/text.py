"""Writing text and JSON. Names from a model are never markup, and never control the terminal."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from nnc.ir import Array, Port, Size

EMULATED = "These times are emulated: they say nothing about the real processor."

# Controls but the line feed, then those that turn the direction of the text, and Unicode's own line ends.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_JSON_VERSION = 1
_STDOUT, _STDERR = 1, 2

_pending_json: list[str] = []


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def say(*lines: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_table(alignment: str, rows: Iterable[Sequence[object]]) -> None:
    """Columns aligned by "<" or ">" each. No line is wrapped or cut, so that names can be copied and searched."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("".join(f"  {cell:{a}{w}}" for cell, a, w in zip(row, alignment, widths, strict=True)).rstrip())


def say_ports(inputs: Sequence["Port"], outputs: Sequence["Port"], sizes: Iterable["Size"] = ()) -> None:
    from nnc.ir import sizes_in

    roles = (("input", inputs), ("output", outputs))
    rows = [(role, port.name, type_text(port)) for role, ports in roles for port in ports]
    shown = sizes_in([port.shape for port in outputs])
    for size in (size for size in sizes if not size.is_count or size in shown):
        rows.append(("size", size.name, size.bounds_text + ", decided by the data" * size.is_count))
    say_table("<<<", rows)


def type_text(tensor: "Port | Array") -> str:
    separator = "x" if all(isinstance(n, int) for n in tensor.shape) else ", "
    return f"{tensor.dtype}[{separator.join(map(str, tensor.shape))}]"


def named_sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{one_line(name)}={number}" for name, number in sizes.items())


@contextmanager
def reserving_stdout() -> Iterator[None]:
    """Whatever a plugin, a custom kernel or a framework prints goes to standard error. The JSON comes last."""
    from ctypes import CDLL

    stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        CDLL(None).fflush(None)
        os.dup2(stdout, _STDOUT)
        os.close(stdout)
        if _pending_json:
            print(_pending_json.pop())


def say_json(content: dict[str, Any]) -> None:
    _pending_json.append(json.dumps({"version": _JSON_VERSION, **_strict(content)}, indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN: they become null."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
