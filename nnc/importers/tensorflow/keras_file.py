"""A Keras model, in either of its files. Keras builds it, and tracing one call gives its graph."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nnc.errors import Unsupported
from nnc.importers.tensorflow.containers import EXPORT
from nnc.importers.tensorflow.inlining import FlatGraph
from nnc.importers.tensorflow.keras_loading import load_keras, summary
from nnc.importers.tensorflow.model import GraphModel
from nnc.importers.tensorflow.nodes import canonical
from nnc.ir import Array


class Trace(NamedTuple):
    graph_def: Any
    stored: dict[str, Callable[[], Array]]  # What reads each variable, and each other tensor from outside the graph.
    inputs: dict[str, str]  # The tensor behind each name.
    outputs: dict[str, str]


def read_keras(path: Path) -> GraphModel:
    model = load_keras(path).model
    try:
        traced = trace(model)
    except Exception as error:  # Whatever a layer raises.
        raise Unsupported(f"Keras cannot trace {path}: {summary(error)}", EXPORT) from error
    return GraphModel(FlatGraph(traced.graph_def), traced.stored).with_ports(traced.inputs, traced.outputs)


def trace(model: Any) -> Trace:
    def call(*inputs: Any) -> Any:
        return tf.nest.flatten(model(structured(model, inputs), training=False))

    specs = [tf.TensorSpec(x.shape, x.dtype) for x in model.inputs]
    function = tf.function(call, autograph=False).get_concrete_function(*specs)
    variables = {id(variable.handle): variable for variable in function.variables}
    stored: dict[str, Callable[[], Array]] = {
        canonical(inside.name): partial(np.asarray, variables.get(id(outside), outside))
        for outside, inside in function.graph.captures
    }
    return Trace(
        function.graph.as_graph_def(add_shapes=True),
        stored,
        {name: canonical(x.name) for name, x in zip(input_names(model), function.inputs, strict=False)},
        {name: canonical(y.name) for name, y in zip(output_names(model), function.outputs, strict=True)},
    )


def structured(model: Any, inputs: Sequence[Any]) -> Any:
    """The inputs in the list or the dictionary that the model takes."""
    return tf.nest.pack_sequence_as(model.input, inputs) if _is_functional(model) else inputs[0]


def input_names(model: Any) -> list[str]:
    return list(getattr(model, "input_names", None) or (x.name for x in model.inputs))


def output_names(model: Any) -> list[str]:
    if not _is_functional(model):
        names = [model.layers[-1].name] * len(model.outputs)
    elif isinstance(model.output, dict) and len(model.output) == len(model.outputs):
        names = sorted(model.output)
    else:
        names = list(model.output_names)
    return [f"{name}_{names[:k].count(name)}" if name in names[:k] else name for k, name in enumerate(names)]


def _is_functional(model: Any) -> bool:
    """So is Keras 2's Sequential."""
    return hasattr(model, "output_names")
