"""A ResNet's weights, under the names that timm and torchvision give them, as an ONNX model."""

from itertools import count, takewhile

from onnx import TensorProto, helper, numpy_helper


def resnet_to_onnx(weights, input_shape):
    """The weights' names and shapes give the depth, and whether the blocks are basic or bottlenecks."""
    nodes = []

    def add(op, name, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def size(conv):
        return weights[f"{conv}.weight"].shape[-1]

    def conv_and_norm(x, conv, norm, stride):
        x = add("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=[size(conv) // 2] * 4)
        statistics = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return add("BatchNormalization", norm, x, *statistics)

    def block(shortcut, name, stride):
        depth = 3 if f"{name}.conv3.weight" in weights else 2
        strided = next(k for k in count(1) if size(f"{name}.conv{k}") == 3)
        x = shortcut
        for k in range(1, depth + 1):
            x = conv_and_norm(x, f"{name}.conv{k}", f"{name}.bn{k}", stride if k == strided else 1)
            if k < depth:
                x = add("Relu", f"{name}.act{k}", x)
        if f"{name}.downsample.0.weight" in weights:
            shortcut = conv_and_norm(shortcut, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return add("Relu", f"{name}.act{depth}", add("Add", f"{name}.add", x, shortcut))

    x = add("Relu", "act1", conv_and_norm("image", "conv1", "bn1", stride=2))
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        names = takewhile(lambda name: f"{name}.conv1.weight" in weights, (f"layer{stage}.{k}" for k in count()))
        for k, name in enumerate(names):
            x = block(x, name, stride=2 if stage > 1 and k == 0 else 1)
    x = add("Flatten", "flatten", add("GlobalAveragePool", "global_pool", x))
    add("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [input_shape[0], len(weights["fc.bias"])])],
        [numpy_helper.from_array(weights[name], name) for node in nodes for name in node.input if name in weights],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
