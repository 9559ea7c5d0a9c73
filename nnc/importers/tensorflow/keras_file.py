"""A Keras model, in either of its files. Keras builds it, and tracing one call gives its graph."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import tensorflow as tf

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.files import unpacked_size
from nnc.importers.tensorflow import hdf5
from nnc.importers.tensorflow.inlining import FlatGraph
from nnc.importers.tensorflow.model import GraphModel
from nnc.importers.tensorflow.nodes import canonical
from nnc.ir import limits

_EXPORT = "export it as a SavedModel from the program that defines it"


def read_keras(path: Path, suffix: str) -> GraphModel:
    try:
        import keras

        if keras.backend.backend() != "tensorflow":
            raise Error(f"Keras is set to run on {keras.backend.backend()}", "set KERAS_BACKEND=tensorflow")
        if suffix == ".keras":
            with ZipFile(path) as archive:
                limits.count_stored(unpacked_size(archive, path))
        hdf5.require_readable(path, suffix)
        with tempfile.TemporaryDirectory() as folder:  # Keras goes by the suffix.
            named = path if path.suffix == suffix else shutil.copyfile(path, Path(folder) / f"model{suffix}")
            with _counting_weights(keras.layers.Layer):
                model = keras.saving.load_model(named, compile=False, safe_mode=True)
    except Error:
        raise
    except Exception as error:  # Whatever another project's loader raises.
        hint = f"if the file is whole, and more than weights, {_EXPORT}"
        raise InvalidModel(f"Keras cannot load {path}: {_summary(error)}", hint) from error
    try:
        function, inputs, outputs = _trace(model)
    except Exception as error:
        raise Unsupported(f"Keras cannot trace {path}: {_summary(error)}", _EXPORT) from error

    variables = {id(variable.handle): variable for variable in function.variables}
    stored = {
        canonical(inside.name): partial(np.asarray, variables.get(id(outside), outside))
        for outside, inside in function.graph.captures
    }
    return GraphModel(FlatGraph(function.graph.as_graph_def(add_shapes=True)), stored).with_ports(
        {name: canonical(tensor.name) for name, tensor in zip(inputs, function.inputs, strict=False)},
        {name: canonical(tensor.name) for name, tensor in zip(outputs, function.outputs, strict=True)},
    )


@contextmanager
def _counting_weights(layer_type: Any) -> Iterator[None]:
    """Keras fills weights of any size that the file states with random numbers before it compares them with the file's.

    It has no hook for that, so this wraps its method.
    """
    add_weight = layer_type.add_weight

    def counted(layer: Any, *arguments: Any, **options: Any) -> Any:
        limits.reserve(*(() if (shape := options.get("shape")) is None else shape), dtype=np.float32)
        return add_weight(layer, *arguments, **options)

    layer_type.add_weight = counted
    try:
        yield
    finally:
        layer_type.add_weight = add_weight


def _trace(model: Any) -> tuple[Any, list[str], list[str]]:
    """The model's function for inference, with the names of its inputs and outputs."""
    is_functional = hasattr(model, "output_names")

    def call(*inputs: Any) -> Any:
        given = tf.nest.pack_sequence_as(model.input, inputs) if is_functional else inputs[0]
        return tf.nest.flatten(model(given, training=False))

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in model.inputs]
    function = tf.function(call, autograph=False).get_concrete_function(*specs)
    if not is_functional:
        outputs = [model.layers[-1].name] * len(function.outputs)
    elif isinstance(model.output, dict) and len(model.output) == len(function.outputs):
        outputs = sorted(model.output)
    else:
        outputs = list(model.output_names)
    distinct = [f"{name}_{outputs[:k].count(name)}" if name in outputs[:k] else name for k, name in enumerate(outputs)]
    return function, [x.name for x in model.inputs], distinct


def _summary(error: Exception) -> str:
    """Keras's messages can quote a whole model, with the cause in the last line."""
    return str(error).strip().rpartition("\n")[2][:400] or type(error).__name__
