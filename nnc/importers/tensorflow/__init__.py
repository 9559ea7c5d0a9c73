"""TensorFlow models: GraphDefs, SavedModels and Keras files.

TensorFlow is optional and takes seconds to import, so the modules that need it are imported on use.
"""

import os
import zipfile
from enum import Enum, auto
from importlib import import_module
from pathlib import Path

from nnc.errors import Error
from nnc.importers import protobuf
from nnc.importers.protobuf import LENGTH_PREFIXED, VARINT
from nnc.importers.source import SourceModel

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
EXPORT = "export it as a SavedModel from the program that defines it"  # The way out for a Keras file.
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_ZIP_SIGNATURE = b"PK\x03\x04"


class Container(Enum):
    GRAPH_DEF = auto()
    SAVED_MODEL = auto()
    KERAS = auto()
    HDF5 = auto()


def container_of(path: Path) -> Container | None:
    if not path.is_file():
        return Container.SAVED_MODEL if any((path / name).is_file() for name in SAVED_MODEL_FILES) else None
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_HDF5_SIGNATURE):
        return Container.HDF5
    if start.startswith(_ZIP_SIGNATURE):
        return Container.KERAS if _is_keras_archive(path, start) else None
    if names := protobuf.first_text_fields(path):
        return Container.SAVED_MODEL if "meta_graphs" in names else Container.GRAPH_DEF if "node.op" in names else None
    fields = protobuf.first_fields(path)
    # A version, and a meta graph with its description and its graph.
    if (1, VARINT) in protobuf.keys(fields) and (1, LENGTH_PREFIXED) in protobuf.inner_keys(fields, 2):
        return Container.SAVED_MODEL
    return Container.GRAPH_DEF if fields and _is_node(fields[0]) else None


def _is_keras_archive(path: Path, start: bytes) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return {"config.json", "metadata.json"} <= set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return b"metadata.json" in start  # Keras writes it first, so this is one that was cut short.


def _is_node(field: protobuf.Field) -> bool:
    """A name, and then an operator's."""
    inner = protobuf.fields(field.content)[:2]
    numbers = [(f.number, f.wire_type) for f in (field, *inner)]
    is_named = numbers == [(1, LENGTH_PREFIXED), (1, LENGTH_PREFIXED), (2, LENGTH_PREFIXED)]
    return is_named and bytes(inner[1].content[:1]).replace(b"_", b"a").isalpha()


def recognises(path: Path) -> bool:
    return container_of(path) is not None


def read(path: Path, weights: Path | None) -> SourceModel:
    if weights is not None:
        raise Error(f"{path.name} is a TensorFlow model, which holds its own weights", "leave out --weights")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        import_module("tensorflow")
    except ImportError as error:
        hint = "pip install 'nnc-compiler[tensorflow]'"
        raise Error(f"reading {path.name} needs TensorFlow, which cannot be imported ({error})", hint) from None
    from nnc.importers.tensorflow.graph_def import read_graph_def
    from nnc.importers.tensorflow.keras_file import read_keras
    from nnc.importers.tensorflow.saved_model import SavedModel

    container = container_of(path)
    if container is Container.SAVED_MODEL:
        return SavedModel(path)
    if container in (Container.KERAS, Container.HDF5):
        return read_keras(path)
    return read_graph_def(path)


def supported_operators() -> list[str]:
    from nnc.importers.tensorflow.operators import CONVERTERS, STRUCTURAL

    return sorted({*CONVERTERS, *STRUCTURAL})
