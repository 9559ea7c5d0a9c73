"""Writes one MobileNet v1 in every format, each with its own usual layers. `python -m benchmarks.same_net DIR`

It has Caffe's ReLU and even padding, and not Keras's ReLU6 and uneven padding, since every format can say those.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import nets
from benchmarks.caffe_files import write_caffemodel, write_init_net

SIZE = 224
# The model's file and the weights' file, if there is one.
FILES = {
    "tflite": ("net.tflite", None),
    "onnx": ("net.onnx", None),
    "GraphDef": ("frozen.pb", None),
    "SavedModel": ("saved_model", None),
    "Keras": ("net.keras", None),
    "Caffe2": ("predict_net.pbtxt", "init_net.pb"),
    "Caffe": ("deploy.prototxt", "net.caffemodel"),
}

_CLASSES = 1000
_EPSILON = 1e-3
# Each separable block's stride and output channels.
_BLOCKS = [(1, 64), (2, 128), (1, 128), (2, 256), (1, 256), (2, 512), *[(1, 512)] * 5, (2, 1024), (1, 1024)]


def _keras_model() -> Any:
    import keras
    from keras import layers

    def stage(x: Any, convolution: Any) -> Any:
        padded = x if convolution.kernel_size == (1, 1) else layers.ZeroPadding2D(1)(x)
        return layers.ReLU()(layers.BatchNormalization(epsilon=_EPSILON)(convolution(padded)))

    keras.utils.set_random_seed(0)
    image = keras.Input((SIZE, SIZE, 3))
    x = stage(image, layers.Conv2D(32, 3, 2, use_bias=False))
    for stride, channels in _BLOCKS:
        x = stage(x, layers.DepthwiseConv2D(3, stride, use_bias=False))
        x = stage(x, layers.Conv2D(channels, 1, use_bias=False))
    classifier = layers.Dense(_CLASSES, bias_initializer="random_normal")
    return nets.calibrated(keras.Model(image, classifier(layers.GlobalAveragePooling2D()(x))))


def _stages(model: Any) -> list[tuple[Any, int, int, list[Any]]]:
    """Each convolution's filters as [out, in, height, width], its stride, its groups and its batch norm's vectors."""
    *weighted, _ = (layer for layer in model.layers if layer.weights)
    stages = []
    for convolution, norm in zip(weighted[::2], weighted[1::2], strict=True):
        (kernel,), is_depthwise = convolution.get_weights(), hasattr(convolution, "depth_multiplier")
        filters = kernel.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))
        stages.append((filters, convolution.strides[0], len(filters) if is_depthwise else 1, norm.get_weights()))
    return stages


def _write_caffe(model: Any, prototxt: Path, caffemodel: Path) -> None:
    lines, blobs, top = [f'input: "image" input_dim: [1, 3, {SIZE}, {SIZE}]'], {}, "image"

    def add(kind: str, parameters: str, *arrays: Any, in_place: bool = False) -> None:
        nonlocal top
        name = f"{kind}{len(lines)}"
        bottom, top, blobs[name] = top, top if in_place else name, arrays
        lines.append(f'layer {{ name: "{name}" type: "{kind}" bottom: "{bottom}" top: "{top}" {parameters} }}')

    for filters, stride, groups, (scale, shift, mean, variance) in _stages(model):
        window = f"kernel_size: {filters.shape[2]} pad: {filters.shape[2] // 2} stride: {stride} group: {groups}"
        add("Convolution", f"convolution_param {{ num_output: {len(filters)} {window} bias_term: false }}", filters)
        add("BatchNorm", f"batch_norm_param {{ eps: {_EPSILON} }}", mean, variance, np.ones(1), in_place=True)
        add("Scale", "scale_param { bias_term: true }", scale, shift, in_place=True)
        add("ReLU", "", in_place=True)
    matrix, bias = model.layers[-1].get_weights()
    add("Pooling", "pooling_param { pool: AVE global_pooling: true }")
    add("InnerProduct", f"inner_product_param {{ num_output: {_CLASSES} }}", matrix.T, bias)
    prototxt.write_text("\n".join(lines))
    write_caffemodel(caffemodel, blobs)


def _write_caffe2(model: Any, predict_net: Path, init_net: Path) -> None:
    lines: list[str] = []
    arrays: dict[str, Any] = {}

    def add(kind: str, *weights: Any, **arguments: float) -> None:
        names = [f"w{len(arrays) + k}" for k in range(len(weights))]
        arrays.update(zip(names, weights, strict=True))
        fields = " ".join(f'arg {{ name: "{k}" {"if"[isinstance(v, float)]}: {v} }}' for k, v in arguments.items())
        inputs = [f"x{len(lines)}" if lines else "image", *names]
        lines.append(f'op {{ type: "{kind}" input: {inputs} output: "x{len(lines) + 1}" {fields} }}')

    for filters, stride, groups, vectors in _stages(model):
        add("Conv", filters, kernel=filters.shape[2], pad=filters.shape[2] // 2, stride=stride, group=groups)
        add("SpatialBN", *vectors, is_test=1, epsilon=_EPSILON)
        add("Relu")
    matrix, bias = model.layers[-1].get_weights()
    add("AveragePool", global_pooling=1)
    add("FC", matrix.T, bias)
    predict_net.write_text("\n".join(lines))
    write_init_net(init_net, arrays)


def build(folder: Path) -> None:
    model = _keras_model()
    frozen = nets.frozen_function(model)
    writers: dict[str, Callable[..., object]] = {
        "tflite": lambda path: path.write_bytes(nets.as_tflite(frozen, int8=False)),
        "onnx": lambda path: path.write_bytes(nets.as_onnx(frozen)),
        "GraphDef": lambda path: path.write_bytes(frozen.graph.as_graph_def().SerializeToString()),
        "SavedModel": model.export,
        "Keras": model.save,
        "Caffe2": lambda *paths: _write_caffe2(model, *paths),
        "Caffe": lambda *paths: _write_caffe(model, *paths),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for format, names in FILES.items():
        writers[format](*(folder / name for name in names if name))


if __name__ == "__main__":
    build(Path(sys.argv[1]))
