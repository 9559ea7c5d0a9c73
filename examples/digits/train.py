"""Train the demo's small CNN on scikit-learn's digits, and write digits.onnx and a held-out picture beside this file.

It needs numpy, onnx, pillow and scikit-learn, and takes seconds.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent
EPOCHS, BATCH, LEARNING_RATE, MOMENTUM = 30, 32, 0.03, 0.9
STRIDES = {"conv1": 1, "conv2": 2}
SHAPES = {"conv1": (8, 1, 3, 3), "conv2": (16, 8, 3, 3), "dense": (10, 16 * 4 * 4)}


def patches(x, stride):
    """The 3x3 windows of NCHW images with a border of zeros."""
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::stride, ::stride]


def forward(weights, images):
    """The input of each layer, and the class probabilities."""
    inputs = [images]
    for layer, stride in STRIDES.items():
        sums = np.einsum("nchwij,ocij->nohw", patches(inputs[-1], stride), weights[f"{layer}.weight"], optimize=True)
        inputs.append(np.maximum(sums + weights[f"{layer}.bias"][:, None, None], 0))
    logits = inputs[-1].reshape(len(images), -1) @ weights["dense.weight"].T + weights["dense.bias"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return inputs, odds / odds.sum(axis=1, keepdims=True)


def gradients(weights, images, labels):
    """Of the mean cross-entropy."""
    inputs, probabilities = forward(weights, images)
    error = (probabilities - np.eye(10)[labels]) / len(images)
    found = {"dense.weight": error.T @ inputs[-1].reshape(len(images), -1), "dense.bias": error.sum(axis=0)}
    error = (error @ weights["dense.weight"]).reshape(inputs[-1].shape)
    for k, (layer, stride) in reversed(list(enumerate(STRIDES.items()))):
        error = error * (inputs[k + 1] > 0)
        found[f"{layer}.weight"] = np.einsum("nchwij,nohw->ocij", patches(inputs[k], stride), error, optimize=True)
        found[f"{layer}.bias"] = error.sum(axis=(0, 2, 3))
        spread = np.zeros((*error.shape[:2], *inputs[k].shape[2:]))
        spread[:, :, ::stride, ::stride] = error
        flipped = weights[f"{layer}.weight"][:, :, ::-1, ::-1]
        error = np.einsum("nohwij,ocij->nchw", patches(spread, 1), flipped, optimize=True)
    return found


def train(images, labels):
    random = np.random.default_rng(0)
    weights = {}
    for layer, shape in SHAPES.items():
        weights[f"{layer}.weight"] = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights[f"{layer}.bias"] = np.zeros(shape[0])
    velocity = dict.fromkeys(weights, 0.0)
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), len(images) // BATCH):
            for name, gradient in gradients(weights, images[batch], labels[batch]).items():
                velocity[name] = MOMENTUM * velocity[name] - LEARNING_RATE * gradient
                weights[name] += velocity[name]
    return weights


def to_onnx(weights):
    nodes, x = [], "image"

    def add(op, name, *parameters, **attributes):
        nonlocal x
        nodes.append(helper.make_node(op, [x, *(f"{name}.{p}" for p in parameters)], [name], name, **attributes))
        x = name

    for layer, stride in STRIDES.items():
        add("Conv", layer, "weight", "bias", pads=[1] * 4, strides=[stride] * 2)
        add("Relu", f"{layer}.relu")
    add("Flatten", "flatten")
    add("Gemm", "dense", "weight", "bias", transB=1)
    add("Softmax", "probabilities")
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 1, 8, 8])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 10])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main():
    digits = load_digits()
    images = digits.images[:, None] / 16
    train_x, test_x, train_y, test_y = train_test_split(images, digits.target, test_size=0.2, random_state=0)
    weights = train(train_x, train_y)
    correct = forward(weights, test_x)[1].argmax(axis=1) == test_y
    print(f"{correct.sum()} of {len(correct)} held-out digits are right")
    onnx.save(to_onnx(weights), HERE / "digits.onnx")
    seven = Image.fromarray(np.round(test_x[test_y == 7][0, 0] * 255).astype(np.uint8))
    seven.resize((64, 64), Image.Resampling.NEAREST).save(HERE / "seven.png")


if __name__ == "__main__":
    main()
