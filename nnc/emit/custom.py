"""The sources of custom operators, and the tables that describe each call to them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nnc.backends.cpp import literal, string_literal
from nnc.emit.c_names import linked_names
from nnc.errors import Error, Unsupported, shell_word
from nnc.ir import is_sized, sizes_in
from nnc.ops.custom import C_SUFFIXES, Attribute, Custom

HEADER = "nnc_custom.h"

_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)


@dataclass(frozen=True)
class AttributeView:
    name: str
    count: int
    fields: dict[str, str]  # The elements, as C, for each field of nnc_custom_attribute that applies.


@dataclass(frozen=True)
class CustomCall:
    function: str  # What the network calls, after the library's prefix.
    title: str
    op: Custom
    attributes: Sequence[AttributeView]


@dataclass
class CustomUnit:
    """A translation unit: a user's source under private names, followed by its calls."""

    name: str
    source: str  # Among the files.
    files: dict[str, bytes]  # The source and its own headers, by their paths below the unit's folder.
    calls: list[CustomCall] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"custom/{self.name}{'.c' if self.source.endswith(C_SUFFIXES) else '.cpp'}"

    @property
    def renamed(self) -> list[str]:
        return sorted({name for text in self.files.values() for name in linked_names(text.decode("latin-1"))})


class CustomCode:
    def __init__(self) -> None:
        self.units: dict[Path, CustomUnit] = {}

    @property
    def calls(self) -> list[CustomCall]:
        return [call for unit in self.units.values() for call in unit.calls]

    def add_call(self, op: Custom, layer: str) -> CustomCall:
        if sized := [x for x in (*op.operands, *op.results) if is_sized(x)]:
            flags = " ".join(f"--size {shell_word(size.name)}=N" for size in sizes_in(*sized) if not size.is_count)
            problem = f"layer {layer!r}: {op.operator} needs fixed shapes, and has a tensor of {sized[0]}"
            raise Unsupported(problem, f"fix the size with {flags}" if flags else "cut the model there with --outputs")
        path = op.operator.path
        if path not in self.units:
            self.units[path] = _read_unit(f"unit_{len(self.units) + 1}", path)
        call = CustomCall(
            function=f"custom_{len(self.calls) + 1}",
            title=f"layer {layer!r:.200} ({op.kind:.100})",
            op=op,
            attributes=[_view_attribute(name, value) for name, value in op.attributes],
        )
        self.units[path].calls.append(call)
        return call


def source_and_headers(source: Path) -> dict[Path, bytes]:
    """A kernel's file, and those of its own that it includes."""
    texts: dict[Path, bytes] = {}
    pending = [source]
    while pending:
        if (path := pending.pop()) not in texts:
            try:
                texts[path] = path.read_bytes()
            except OSError as problem:
                raise Error(f"cannot read {path}, the source of a custom operator: {problem.strerror}") from None
            included = [Path(os.fsdecode(each)) for each in _INCLUDE.findall(texts[path])]
            nearby = (Path(os.path.normpath(path.parent / each)) for each in included if each.name != HEADER)
            pending += filter(Path.is_file, nearby)
    return texts


def _read_unit(name: str, source: Path) -> CustomUnit:
    texts = source_and_headers(source := Path(os.path.normpath(source)))
    root = os.path.commonpath([path.parent for path in texts])
    files = {path.relative_to(root).as_posix(): text for path, text in texts.items()}
    if re.search(r'["\\\n]', relative := source.relative_to(root).as_posix()):
        raise Error(f"C cannot include a file called {relative!r}", "rename it")
    return CustomUnit(name, relative, files)


def _view_attribute(name: str, value: Attribute) -> AttributeView:
    elements = value if isinstance(value, tuple | bytes) else (value,)
    fields: dict[str, list[str]] = {}
    if isinstance(value, bytes):
        fields["bytes"] = list(map(str, value))
    elif all(isinstance(x, str) for x in elements):
        fields["strings"] = [string_literal(str(x)) for x in elements]
    else:
        fields["floats"] = [literal(np.float64(x)) for x in elements]
        if all(isinstance(x, int) for x in elements):
            fields["ints"] = ["INT64_MIN" if x == -(2**63) else str(int(x)) for x in elements]
    return AttributeView(name, len(elements), {kind: ", ".join(texts) for kind, texts in fields.items() if texts})
