"""The configuration of a Keras 2 model, checked before tf_keras sees it.

tf_keras runs the bytecode of a Lambda layer, imports any module that an entry names, and calls any of TensorFlow's
functions. Its safe mode stops only the first, and not in an HDF5 file. So this lists what a configuration may name.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import tensorflow as tf
import tf_keras
from tensorflow.python.util import dispatch, tf_export

from nnc.errors import Unsupported
from nnc.importers.refusals import matches
from nnc.importers.tensorflow import EXPORT
from nnc.importers.tensorflow.operators.refused import reaches_outside

Entry = dict[str, Any]  # A layer, an initializer, a function or a value, by its "class_name".

# What files name, besides the public layers, initializers, regularizers and constraints.
_OTHER_CLASSES = (
    "AddLoss AddMetric Functional Model Sequential Policy CuDNNGRU CuDNNLSTM SyncBatchNormalization "
    "LinearModel WideDeepModel SlicingOpLambda TFOpLambda TensorFlowOpLayer TensorShape "
    "__bytes__ __ellipsis__ __numpy__ __tensor__ __tuple__"
)
_WITH_CODE = ("DenseFeatures", "Lambda", "__lambda__")

# The parts of TensorFlow's API that only compute, after any "compat.v1.".
_COMPUTING = (
    "__operators__.* bitwise.* dtypes.* image.* keras.activations.* keras.backend.* keras.losses.* keras.metrics.* "
    "linalg.* math.* nn.* quantization.* random.* signal.* arg_m?? argm?? argsort batch_gather batch_to_space* bitcast "
    "boolean_mask broadcast_* cast clip_by_* concat convert_to_tensor debugging.check_numerics depth_to_space div "
    "dynamic_* einsum ensure_shape expand_dims extract_*_patches eye fill floor_div gather* identity* linspace "
    "meshgrid norm one_hot ones* pad range rank realdiv reduce_* repeat reshape reverse* roll scatter_nd searchsorted "
    "sequence_mask shape* size slice sort space_to_* split squeeze stack stop_gradient strided_slice "
    "tensor_scatter_nd_* tensordot tile to_* transpose truncate* unique* unravel_index unstack where zeros*"
)
_LOOKUPS = "get *.get *serialize"  # They turn a name into an object.

# The file's weights make these settings moot, and they are often the user's own code.
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
# Settings that early versions did not write, and whose defaults in tf_keras are not what those versions did.
_EARLY_DEFAULTS: dict[str, dict[str, Any]] = {
    "Flatten": {"data_format": "channels_last"},
    "GRU": {"reset_after": False},
    "GRUCell": {"reset_after": False},
}


class LegacyUpSampling2D(tf_keras.layers.UpSampling2D):  # type: ignore[misc]
    """Bilinear upsampling that lines up the top left pixels, where today's lines up the images' edges."""

    def call(self, x: Any) -> Any:
        is_channels_first = self.data_format == "channels_first"
        x = tf.transpose(x, (0, 2, 3, 1)) if is_channels_first else x
        x = tf.compat.v1.image.resize_bilinear(x, tf.shape(x)[1:3] * self.size)
        return tf.transpose(x, (0, 3, 1, 2)) if is_channels_first else x


CUSTOM_OBJECTS = {LegacyUpSampling2D.__name__: LegacyUpSampling2D}


def prepare(config: Any, version: str, backend: str | None) -> None:
    """Refuses code, and changes the rest in place so that tf_keras computes what the writer did."""
    has_half_pixel_centers = _has_half_pixel_centers(config, version) if backend in ("tensorflow", None) else None
    for number, entry in enumerate(_entries(config)):
        entry.pop("compile_config", None)  # Losses and metrics are often the user's own.
        _require_no_code(entry)
        if entry["class_name"] == "Sequential" and isinstance(entry["config"], list):
            # Otherwise its name, and so its tensors', would depend on the models that were loaded before.
            entry["config"] = {"name": f"sequential_{number}" if number else "sequential", "layers": entry["config"]}
        if isinstance(settings := entry.get("config"), dict):
            if not _is_registered(entry, entry["class_name"]):
                settings = {key: value for key, value in settings.items() if not key.endswith(_FOR_TRAINING)}
            entry["config"] = _EARLY_DEFAULTS.get(entry["class_name"], {}) | settings
            _keep_meaning(entry, backend, has_half_pixel_centers)


def _entries(part: Any) -> Iterator[Entry]:
    """At any depth. What the caller changes in an entry is seen by the walk."""
    if isinstance(part, dict) and "class_name" in part:
        yield part
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _entries(inner)


def _require_no_code(entry: Entry) -> None:
    kind, settings = entry["class_name"], entry.get("config")
    name = settings if kind == "function" else kind
    called = f"the layer {settings['name']!r}" if isinstance(settings, dict) and "name" in settings else "the model"
    if kind in _WITH_CODE:
        raise Unsupported(f"{called} holds Python code ({kind}), which nnc never runs", EXPORT)
    if _is_registered(entry, name):
        if "module" in entry:
            entry["module"] = None
    elif not _is_built_in(entry, name):
        origin = f" from {entry['module']!r}" if entry.get("module") else ""
        raise Unsupported(f"{called} needs the Python code of {name!r}{origin}, which nnc never runs", EXPORT)
    if kind in ("SlicingOpLambda", "TFOpLambda") and not _only_computes(function := entry["config"]["function"]):
        raise Unsupported(f"{called} calls tf.{function}, and nnc lets a file call only functions on tensors", EXPORT)
    if kind == "TensorFlowOpLayer" and reaches_outside(op := _operator(entry["config"]["node_def"])):
        raise Unsupported(f"{called} runs {op}, and nnc lets a file run only operators on tensors", EXPORT)
    if isinstance(settings, dict) and not isinstance(settings.get("vocabulary") or [], list):
        raise Unsupported(f"{called} reads its vocabulary from another file", EXPORT)


def _is_registered(entry: Entry, name: Any) -> bool:
    """Whether the running program has defined it, so that it needs no module."""
    key = name if entry["class_name"] == "function" else entry.get("registered_name", name)
    found = tf_keras.saving.get_registered_object(key)
    return found is not None and name in (key, found.__name__)


def _is_built_in(entry: Entry, name: Any) -> bool:
    """tf_keras imports the module, and looks there for the name and then for the registered name."""
    package = (entry.get("module") or "keras").partition(".")[0]
    if entry["class_name"] == "function":
        is_known = _is_activation(name) and package in ("builtins", "keras", "tf_keras")
    else:
        is_known = name.removesuffix("V1").removesuffix("V2") in _classes() and package in ("keras", "tf_keras")
    return is_known and entry.get("registered_name") in (None, name, entry["class_name"])


def _is_activation(name: str) -> bool:
    return name in vars(tf_keras.activations) and not matches(name, f"_* {_LOOKUPS}")


@cache
def _classes() -> set[str]:
    modules = (tf_keras.layers, tf_keras.initializers, tf_keras.regularizers, tf_keras.constraints)
    public = {name for module in modules for name, member in vars(module).items() if isinstance(member, type)}
    return public.union(_OTHER_CLASSES.split()).difference(_WITH_CODE)


def _only_computes(function: str) -> bool:
    """Keras makes layers only of the functions that dispatch on their arguments."""
    name = function.removeprefix("compat.v1.")
    if name.startswith("raw_ops."):
        return not reaches_outside(name.removeprefix("raw_ops."))
    is_listed = matches(name, _COMPUTING) and not matches(name, _LOOKUPS)
    return is_listed and hasattr(tf_export.get_symbol_from_name(function), dispatch.FALLBACK_DISPATCH_ATTR)


def _operator(node: Any) -> str:
    """Early versions wrote the NodeDef's bytes as text."""
    return str(node["op"] if isinstance(node, dict) else tf.compat.v1.NodeDef.FromString(node.encode()).op)


def _has_half_pixel_centers(config: Any, version: str) -> bool | None:
    """Whether the writer's bilinear upsampling is today's. None if the file does not tell.

    Keras changed it in 2.4, and tf.keras in TensorFlow 1.15, but that calls itself 2.2.4-tf from 1.13 to 2.1.
    Of those, 1.15 and 2.1 write an input's `ragged`, and only TensorFlow 1 writes an initializer's `dtype`.
    """
    if version != "2.2.4-tf":
        return version == "2.3.0-tf" or not version.startswith(("2.0.", "2.1.", "2.2.", "2.3."))
    inputs = [entry["config"] for entry in _entries(config) if entry["class_name"] == "InputLayer"]
    initializers = [entry["config"] for entry in _entries(config) if entry["class_name"] in ("GlorotUniform", "Zeros")]
    if any("ragged" in each for each in inputs) or any("dtype" not in each for each in initializers):
        return True
    return False if inputs and initializers else None


def _keep_meaning(entry: Entry, backend: str | None, has_half_pixel_centers: bool | None) -> None:
    kind, settings = entry["class_name"], entry["config"]
    layer = f"the layer {settings.get('name')!r}"
    if backend == "theano" and ("Conv" in kind or settings.get("padding") == "same"):
        raise Unsupported(
            f"{layer} was saved from Theano, which mirrors kernels and pads in another way than TensorFlow",
            "load the model in Keras 2.2 with its TensorFlow backend, check it, and save it again",
        )
    if kind == "UpSampling2D" and settings.get("interpolation") == "bilinear" and not has_half_pixel_centers:
        if has_half_pixel_centers is None:
            raise Unsupported(
                f"the file does not tell which of Keras's two bilinear upsamplings, half a pixel apart, {layer} means",
                f"{EXPORT}; or, if TensorFlow 1.15 or later trained it, load it with tf_keras and save it again",
            )
        entry["class_name"] = LegacyUpSampling2D.__name__
