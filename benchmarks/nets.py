"""Builds the standard image nets with seeded weights, each as a TFLite and an ONNX file, or as int8 TFLite.

`python -m benchmarks.nets [NET ...]` builds them ahead of a race.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / "build" / "benchmarks"

# The name of each net's constructor in keras.applications, and its options.
NETS: dict[str, tuple[str, dict[str, Any]]] = {
    "mobilenet_v1": ("MobileNet", {"input_shape": (224, 224, 3)}),
    "mobilenet_v2": ("MobileNetV2", {"input_shape": (224, 224, 3)}),
    "inception_v3": ("InceptionV3", {"input_shape": (299, 299, 3)}),
    "resnet50": ("ResNet50", {"input_shape": (224, 224, 3)}),
    # Its built-in preprocessing expects pixels up to 255, and would flatten inputs in [-1, 1].
    "mobilenet_v3_small": ("MobileNetV3Small", {"input_shape": (224, 224, 3), "include_preprocessing": False}),
}
INT8_SUFFIX = "_int8"
NETS |= {name + INT8_SUFFIX: NETS[name] for name in ("mobilenet_v1", "mobilenet_v2", "inception_v3")}

_CALIBRATION_BATCH = 4
_ONNX_OPSET = 17


def net_files(name: str, folder: Path) -> dict[str, Path]:
    """Where the net's files belong, by format."""
    formats = ("tflite",) if name.endswith(INT8_SUFFIX) else ("tflite", "onnx")
    return {source: folder / f"{name}.{source}" for source in formats}


def _calibration_batch(shape: tuple[int, ...]) -> Any:
    return np.random.default_rng(0).uniform(-1, 1, (_CALIBRATION_BATCH, *shape)).astype(np.float32)


def _keras_model(name: str) -> Any:
    import keras

    keras.utils.set_random_seed(0)
    constructor, options = NETS[name]
    return calibrated(getattr(keras.applications, constructor)(weights=None, classifier_activation=None, **options))


def calibrated(model: Any) -> Any:
    """With the batch norms' initial statistics, activations vanish and the logits no longer depend on the input."""
    import keras

    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(_calibration_batch(model.input_shape[1:]), training=True)
    return model


def as_onnx(frozen: Any) -> bytes:
    import tf2onnx

    model, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(),
        input_names=[tensor.name for tensor in frozen.inputs],
        output_names=[tensor.name for tensor in frozen.outputs],
        opset=_ONNX_OPSET,
    )
    return bytes(model.SerializeToString())


def as_tflite(frozen: Any, int8: bool) -> bytes:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    if int8:
        images = _calibration_batch(tuple(frozen.inputs[0].shape[1:]))
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def frozen_function(model: Any) -> Any:
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    image = tf.TensorSpec((1, *model.input_shape[1:]), tf.float32, name="image")
    function = tf.function(lambda image: model(image, training=False))
    return convert_variables_to_constants_v2(function.get_concrete_function(image))


def build(name: str, folder: Path) -> None:
    frozen = frozen_function(_keras_model(name))
    folder.mkdir(parents=True, exist_ok=True)
    for source, path in net_files(name, folder).items():
        partial = path.with_suffix(".partial")  # An interrupted build must not look finished.
        partial.write_bytes(as_onnx(frozen) if source == "onnx" else as_tflite(frozen, name.endswith(INT8_SUFFIX)))
        partial.replace(path)


def frozen_graph_file(name: str, folder: Path) -> Path:
    """The net as a TensorFlow GraphDef, built on first use."""
    if not (path := folder / f"{name}.pb").exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(frozen_function(_keras_model(name)).graph.as_graph_def().SerializeToString())
        partial.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.nets", description="Builds the standard nets.")
    parser.add_argument("nets", nargs="+", choices=NETS, metavar="NET", help=", ".join(NETS))
    parser.add_argument("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="where the files go")
    arguments = parser.parse_args()
    for name in arguments.nets:
        build(name, arguments.cache)


if __name__ == "__main__":
    main()
