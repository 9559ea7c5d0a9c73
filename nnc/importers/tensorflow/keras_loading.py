"""Loading a Keras file with the Keras that wrote it. Keras 2 and 3 give the same names other meanings."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.files import unpacked_size
from nnc.importers.tensorflow import EXPORT, Container, container_of
from nnc.ir import limits

_CONFIG = "config.json"

_CPU_SECONDS, _BYTES_PER_FURTHER_SECOND = 5, 10**7

_TRIAL = """
import contextlib, resource, sys, zipfile
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
import h5py

def read_attributes(_, item):
    for name in item.attrs:
        with contextlib.suppress(Exception):
            item.attrs[name]

source = zipfile.ZipFile(sys.argv[1]).open("model.weights.h5") if sys.argv[3] == ".keras" else sys.argv[1]
with h5py.File(source) as file:
    read_attributes("/", file)
    file.visititems(read_attributes)
"""


class LoadedModel(NamedTuple):
    model: Any
    loader: str  # The package and its version.


def load_keras(path: Path) -> LoadedModel:
    suffix = ".keras" if container_of(path) is Container.KERAS else ".h5"
    try:
        if suffix == ".keras":
            with ZipFile(path) as archive:
                limits.count_stored(unpacked_size(archive, path))
        require_readable(path, suffix)
        version, backend = _writer(path, suffix)
        if version.startswith("1."):
            hint = "load it with Keras 2.2, which converts it, and save it again"
            raise Unsupported(f"{path.name} was written by Keras {version}, which no current Keras reads", hint)
        # The previews of Keras 3 had the versions 0.x.
        loaded = _with_keras_2(path, suffix, version, backend) if version[:2] == "2." else _with_keras_3(path, suffix)
        _accept_any_size(loaded.model)
        return loaded
    except Error:
        raise
    except Exception as error:  # Whatever another project's loader raises.
        hint = f"if the file is whole, and more than weights, {EXPORT}"
        raise InvalidModel(f"Keras cannot load {path}: {summary(error)}", hint) from error


def summary(error: Exception) -> str:
    """Keras's messages can quote a whole model. The cause is the last line before a layer's arguments."""
    cause = str(error).partition("Call arguments received by")[0].partition("Arguments received by")[0]
    return cause.strip().rpartition("\n")[2].strip()[:400] or type(error).__name__


def _accept_any_size(model: Any) -> None:
    """A model insists on the sizes of its inputs, even where all of its layers would take others."""
    for layer in model._flatten_layers():
        if hasattr(layer, "layers"):
            layer.input_spec = None


def _writer(path: Path, suffix: str) -> tuple[str, str | None]:
    """The version of the Keras that wrote the file, and its backend."""
    if suffix == ".keras":
        with ZipFile(path) as archive:
            stated = json.loads(archive.read("metadata.json"))
    else:
        import h5py

        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                hint = "save the whole model, with model.save"
                raise InvalidModel(f"Keras cannot load {path}: it holds no model, at most the weights of one", hint)
            stated = {**file["model_weights"].attrs, **file.attrs}
    version, backend = (
        x.decode() if isinstance(x, bytes) else x for x in map(stated.get, ("keras_version", "backend"))
    )
    if not isinstance(version, str) or not version[:1].isdecimal():
        hint = "load it with the Keras that it was made for, and save it again"
        raise InvalidModel(f"{path.name} does not say which Keras wrote it, and their layers differ in meaning", hint)
    return version, backend


def _with_keras_3(path: Path, suffix: str) -> LoadedModel:
    import keras

    if keras.backend.backend() != "tensorflow":
        raise Error(f"Keras is set to run on {keras.backend.backend()}", "set KERAS_BACKEND=tensorflow")
    with tempfile.TemporaryDirectory() as folder:  # Keras goes by the suffix.
        named = path if path.suffix == suffix else shutil.copyfile(path, Path(folder) / f"model{suffix}")
        with _hooked(keras.layers.Layer, "add_weight", _count_weight):
            model = keras.saving.load_model(named, compile=False, safe_mode=True)
    return LoadedModel(model, f"Keras {keras.__version__}")


def _with_keras_2(path: Path, suffix: str, version: str, backend: str | None) -> LoadedModel:
    try:
        import tf_keras
    except ImportError as error:
        raise Error(
            f"{path.name} was written by Keras {version}, so it needs tf_keras, which cannot be imported ({error})",
            "pip install 'nnc-compiler[tensorflow]'",
        ) from None
    from tf_keras.src.utils.tf_utils import ListWrapper

    from nnc.importers.tensorflow import keras2_config

    def prepared(text: str | bytes) -> str:
        keras2_config.prepare(config := json.loads(text), version, backend)
        return json.dumps(config)

    with (
        (_archive_with if suffix == ".keras" else _hdf5_with)(path, prepared) as copy,
        _hooked(tf_keras.layers.Layer, "add_weight", _count_weight),
        # It retries a layer for ever if its input never appears, and unwraps the reference to that input each time.
        _hooked(ListWrapper, "as_list", lambda _: limits.spend_steps()),
    ):
        model = tf_keras.saving.load_model(copy, keras2_config.CUSTOM_OBJECTS, compile=False, safe_mode=True)
    return LoadedModel(model, f"tf_keras {tf_keras.__version__}")


@contextmanager
def _archive_with(path: Path, change: Callable[[Any], str]) -> Iterator[Any]:
    """A copy of the file with a changed configuration."""
    with tempfile.TemporaryDirectory() as folder:
        with ZipFile(path) as archive, ZipFile(copy := Path(folder) / "model.keras", "w") as changed:
            for name in dict.fromkeys(archive.namelist()):
                changed.writestr(name, change(archive.read(name)) if name == _CONFIG else archive.read(name))
        yield copy


@contextmanager
def _hdf5_with(path: Path, change: Callable[[Any], str]) -> Iterator[Any]:
    import h5py

    with h5py.File(BytesIO(path.read_bytes()), "r+") as copy:
        copy.attrs["model_config"] = change(copy.attrs["model_config"])
        yield copy


def _count_weight(layer: Any, *arguments: Any, shape: Any = None, **options: Any) -> None:
    """Keras fills weights of any size that the file states with random numbers before it compares them with the file's.

    Keras 2 may pass the shape after the name.
    """
    if shape is None and len(arguments) > 1 and isinstance(arguments[0], str):
        shape = arguments[1]
    limits.reserve(*(() if shape is None else [shape] if isinstance(shape, int) else shape), dtype=np.float32)


@contextmanager
def _hooked(owner: type, name: str, check: Callable[..., None]) -> Iterator[None]:
    """Has `check` see each call of a method, for which Keras has no hook."""
    method = getattr(owner, name)

    @wraps(method)
    def checked(*arguments: Any, **options: Any) -> Any:
        check(*arguments, **options)
        return method(*arguments, **options)

    setattr(owner, name, checked)
    try:
        yield
    finally:
        setattr(owner, name, method)


def require_readable(path: Path, suffix: str) -> None:
    """The HDF5 library can crash or loop for ever on a damaged file, so another process reads it first.

    Only a signal counts. Keras meets any exception too, and says more about it.
    """
    seconds = _CPU_SECONDS + path.stat().st_size // _BYTES_PER_FURTHER_SECOND
    command = [sys.executable, "-P", "-c", _TRIAL, str(path), str(seconds), suffix]
    if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode < 0:
        raise InvalidModel(f"{path} is damaged: the HDF5 library crashes or hangs on it", "download or save it again")
