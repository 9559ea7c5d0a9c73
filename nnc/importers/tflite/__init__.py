"""TFLite models, and Circle's superset of them."""

import struct
from pathlib import Path
from typing import BinaryIO

from nnc.errors import Error
from nnc.importers.source import SourceModel

IDENTIFIERS = (b"TFL3", b"CIR0")

# The bindings are slow to import, and every model file passes through `recognises`, so the others import on use.


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] in IDENTIFIERS or _has_early_root(file)


def _has_early_root(file: BinaryIO) -> bool:
    """Before version 3 there was no identifier: the file starts at a table of three to five fields."""

    def numbers(layout: str, position: int) -> tuple[int, ...]:
        file.seek(position)
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    try:
        root, after = numbers("<II", 0)
        if root not in range(4, 64, 4) or after.to_bytes(4, "little").isalnum():  # Another format's identifier.
            return False
        fields = root - numbers("<i", root)[0]
        size, table_size, _, *vectors = numbers("<5H", max(fields, 0))
    except struct.error:
        return False
    return size in (10, 12, 14) and all(4 <= offset < table_size <= 32 for offset in vectors)


def read(path: Path, weights: Path | None) -> SourceModel:
    from nnc.importers.tflite.file import ModelFile
    from nnc.importers.tflite.program import Program

    if weights is not None:
        raise Error(f"{path.name} is a TFLite model, which holds its own weights", "leave out --weights")
    return Program(ModelFile(path))


def supported_operators() -> list[str]:
    """The builtin and custom operators that can be imported, under the format's own names."""
    from nnc.importers.tflite.operators import CONVERTERS
    from nnc.importers.tflite.program import OPERATORS

    return sorted([*CONVERTERS, *OPERATORS])
