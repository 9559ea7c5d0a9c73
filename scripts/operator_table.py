"""Writes docs/operators.md from the importers and the runtime: `python scripts/operator_table.py`."""

import re
import textwrap
from collections.abc import Collection
from pathlib import Path

from nnc.importers.registry import FORMATS, importer
from nnc.importers.tflite.schema import BUILTINS

_ROOT = Path(__file__).resolve().parents[1]
PAGE = _ROOT / "docs" / "operators.md"
_RUNTIME = _ROOT / "cpp_runtime" / "device_runtime"

_TITLES = {"onnx": "ONNX", "tflite": "TFLite and Circle", "tensorflow": "TensorFlow"}
_INTRODUCTION = """\
# Operators

The operators that each importer reads, under the format's own names. An operator may still be refused for an attribute,
a type, or an operand that must be known at compile time; the error then says which. You can add one
[as a plugin](custom-operators.md) or [to nnc](architecture.md#an-operator).
`python scripts/operator_table.py` writes this page.
"""
_ON_DEVICE = """\
What [the device runtime](runtime.md) runs without a compiled artifact. This covers all that `nnc package` writes.

- An operand that a shape depends on (a new shape, axes, paddings, sizes) must be constant, or follow from the inputs'
  shapes. Gather indices and the start of a slice may depend on the data; one out of range fails the run.
- Elements may be float16, float32, float64, bool or integers of 8 to 64 bits. With a scale, integers of 8 and 16 bits
  stand for real numbers. Only weights, `QUANTIZE` and `DEQUANTIZE` may have a scale for each channel.
- Layers on 8 bits round as nnc's interpreter does, so they may differ from LiteRT by a step. In `PRELU`, and in
  arithmetic with a quantized constant, a value halfway between two steps may round either way.
- Float layers with quantized weights compute in float. A fully quantized LSTM is refused in a bare file: package it.

"""


def runtime_operators() -> list[str]:
    """Circle's operators that have a row in one of the runtime's tables, and the custom ones that it knows."""
    sources = "".join(path.read_text() for part in ("operators", "plan") for path in _RUNTIME.glob(f"{part}/*.cpp"))
    tables = "".join(re.findall(r"Operator k\w+\[\] = (.*?);", sources, re.DOTALL))
    builtins = {name for name in re.findall(r"Op::(\w+)", tables) if hasattr(BUILTINS, name)}
    customs = re.findall(r'strcmp\(code, "(\w+)"', sources)
    return sorted({*builtins, "DENSIFY", *customs})  # Sparse weights are expanded as they are read.


def _section(title: str, operators: Collection[str], remarks: str = "") -> str:
    listed = textwrap.fill(", ".join(f"`{name}`" for name in operators), width=120)
    return f"## {title}\n\n{remarks}{len(operators)} operators:\n\n{listed}\n"


def page() -> str:
    formats = (_section(_TITLES.get(x, x.title()), importer(x).supported_operators()) for x in sorted(FORMATS))
    return "\n".join([_INTRODUCTION, *formats, _section("The device runtime", runtime_operators(), _ON_DEVICE)])


if __name__ == "__main__":
    PAGE.write_text(page())
