"""TFLite models, and Circle's superset of them."""

from pathlib import Path

from nnc.errors import Error
from nnc.importers.source import SourceModel

_IDENTIFIERS = (b"TFL3", b"CIR0")

# The bindings are slow to import, and every model file passes through `recognises`, so the others import on use.


def recognises(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] in _IDENTIFIERS


def read(path: Path, weights: Path | None) -> SourceModel:
    from nnc.importers.tflite.file import ModelFile
    from nnc.importers.tflite.model import TfliteModel

    if weights is not None:
        raise Error(f"{path.name} is a TFLite model, which holds its own weights", "leave out --weights")
    return TfliteModel(ModelFile(path))


def supported_operators() -> list[str]:
    """The builtin and custom operators that can be imported, under the format's own names."""
    from nnc.importers.tflite.operators import CONVERTERS

    return sorted(CONVERTERS)
