"""Writes docs/operators.md from the importers: `python scripts/operator_table.py`."""

import textwrap
from pathlib import Path

from nnc.importers.registry import FORMATS, importer

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"

_TITLES = {"onnx": "ONNX", "tflite": "TFLite and Circle", "tensorflow": "TensorFlow"}
_INTRODUCTION = """\
# Operators

The operators that each importer reads, under the format's own names. An operator may still be refused for an attribute,
a type, or an operand that must be known at compile time; the error then says which. [formats.md](formats.md) tells how
to add one. `python scripts/operator_table.py` writes this page.
"""


def page() -> str:
    sections = [_INTRODUCTION]
    for format in sorted(FORMATS):
        operators = importer(format).supported_operators()
        listed = textwrap.fill(", ".join(f"`{name}`" for name in operators), width=120)
        sections.append(f"## {_TITLES.get(format, format.title())}\n\n{len(operators)} operators:\n\n{listed}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
