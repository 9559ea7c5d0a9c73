"""TensorFlow models: GraphDefs, SavedModels and Keras files."""

import os
from importlib import import_module
from pathlib import Path

from nnc.errors import Error
from nnc.importers.source import SourceModel
from nnc.importers.tensorflow.containers import Container, container_of

# TensorFlow is optional and takes seconds to import, so the modules that need it are imported on use.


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
