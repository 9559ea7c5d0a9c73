"""Import keeps a file's names, the bits of its weights and its quantization parameters."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnc
from benchmarks.caffe_files import write_caffemodel, write_init_net
from nnc import ops
from nnc.importers import Boundary, import_model
from nnc.ir import Quantization
from tests.importers.tflite.writer import Fed, Writer, table

INPUT, LAYER = "scope/in.put-0", "block_1/con.v-2"
# [out, height, width, in], with values that no arithmetic, other type or decimal text would leave alone.
FILTERS = np.random.default_rng(0).standard_normal((4, 3, 3, 2), np.float32)
FILTERS.flat[:5] = -0.0, 1e-45, np.finfo(np.float32).max, -np.inf, np.nextafter(np.float32(1), 2)
BIAS = np.float32([0.1, -0.0, 1e-40, 3])
CHANNELS_FIRST = FILTERS.transpose(0, 3, 1, 2)

STORED = np.random.default_rng(0).integers(-127, 128, FILTERS.shape, np.int8)
SCALES = np.float32([0.1, 1 / 3, 7e-5, 0.02])
GRIDS = Quantization((float(np.float32(0.3)),), (-7,)), Quantization((float(np.float32(1 / 7)),), (11,))


def onnx_file(folder, nodes, arrays, element_type):
    ports = [helper.make_tensor_value_info(INPUT, element_type, [1, 2, 5, 5])], [onnx.ValueInfoProto(name=LAYER)]
    graph = helper.make_graph(nodes, "g", *ports, [numpy_helper.from_array(x, name) for name, x in arrays.items()])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model")
    return folder / "model"


def from_onnx(folder):
    node = helper.make_node("Conv", [INPUT, "w", "b"], [LAYER], LAYER)
    return nnc.load(onnx_file(folder, [node], {"w": CHANNELS_FIRST, "b": BIAS}, TensorProto.FLOAT))


def tflite_conv(filters, bias, x=None, weights=None, y=None):
    writer = Writer()
    inputs = [writer.input(Fed(np.zeros((1, 5, 5, 2), filters.dtype)), name=INPUT, quantization=x)]
    inputs += [writer.constant(filters, quantization=weights), writer.constant(bias)]
    writer.graph.outputs.append(writer.tensor(filters.dtype, name=LAYER, quantization=y))
    writer.operator("CONV_2D", inputs, writer.graph.outputs, strideH=1, strideW=1)
    return writer


def from_tflite(folder):
    return nnc.load(tflite_conv(FILTERS, BIAS).save(folder))


def from_tensorflow(folder):
    tf = pytest.importorskip("tensorflow")
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, 5, 5, 2], INPUT)
        tf.nn.bias_add(tf.nn.conv2d(x, FILTERS.transpose(1, 2, 3, 0), 1, "SAME", name=LAYER), BIAS, name="biased")
    (folder / "model").write_bytes(graph.as_graph_def().SerializeToString())
    return nnc.load(folder / "model")


def from_caffe(folder):
    (folder / "net").write_text(f"""input: "{INPUT}" input_dim: [1, 2, 5, 5]
        layer {{ name: "{LAYER}" type: "Convolution" bottom: "{INPUT}" top: "{LAYER}"
            convolution_param {{ num_output: 4 kernel_size: 3 }} }}""")
    return nnc.load(folder / "net", weights=write_caffemodel(folder / "weights", {LAYER: [CHANNELS_FIRST, BIAS]}))


def from_caffe2(folder):
    (folder / "net").write_text(
        f'op {{ name: "{LAYER}" type: "Conv" input: ["{INPUT}", "w", "b"] output: "{LAYER}" '
        'arg { name: "kernel" i: 3 } }'
    )
    init = write_init_net(folder / "init", {"w": CHANNELS_FIRST, "b": BIAS})
    return nnc.load(folder / "net", weights=init, input_shapes={INPUT: (1, 2, 5, 5)})


def sole_node(graph, kind):
    (node,) = (node for node in graph.nodes if isinstance(node.op, kind))
    return node


def constants(graph):
    return {value.data.tobytes() for node in graph.nodes for value in node.inputs if value.data is not None}


@pytest.mark.parametrize(
    ("load", "output"),
    [
        *((load, LAYER) for load in (from_onnx, from_tflite, from_caffe, from_caffe2)),
        pytest.param(from_tensorflow, "biased", marks=pytest.mark.slow),
    ],
)
def test_names_and_weights(load, output, tmp_path):
    graph = load(tmp_path)
    conv = sole_node(graph, ops.Conv)
    assert (graph.inputs[0].name, conv.name, graph.outputs[0].name) == (INPUT, LAYER, output)
    assert conv.inputs[1].data.tobytes() == FILTERS.tobytes()
    assert BIAS.tobytes() in constants(graph)


def quantized_tflite(folder):
    x, y = (table("QuantizationParameters", scale=grid.scale, zeroPoint=grid.zero_point) for grid in GRIDS)
    weights = table("QuantizationParameters", scale=SCALES, zeroPoint=[0] * 4)
    return tflite_conv(STORED, np.int32([5, -6, 7, 2**20]), x, weights, y).save(folder)


def quantized_onnx(folder):
    arrays = {"w": STORED.transpose(0, 3, 1, 2), "ws": SCALES, "wz": np.zeros(4, np.int8)}
    for name, grid in zip("xy", GRIDS, strict=True):
        arrays |= {f"{name}s": np.array(*grid.scale, np.float32), f"{name}z": np.array(*grid.zero_point, np.int8)}
    nodes = [
        helper.make_node("DequantizeLinear", [INPUT, "xs", "xz"], ["real x"]),
        helper.make_node("DequantizeLinear", ["w", "ws", "wz"], ["real w"], axis=0),
        helper.make_node("Conv", ["real x", "real w"], ["real y"], LAYER),
        helper.make_node("QuantizeLinear", ["real y", "ys", "yz"], [LAYER]),
    ]
    return onnx_file(folder, nodes, arrays, TensorProto.INT8)


@pytest.mark.parametrize("write", [quantized_tflite, quantized_onnx])
def test_quantization_parameters(write, tmp_path):
    path = write(tmp_path)
    assert {SCALES.tobytes(), *(np.float32(grid.scale).tobytes() for grid in GRIDS)} <= constants(
        import_model(path, Boundary())
    )
    graph = nnc.load(path)
    assert (graph.inputs[0].quantization, graph.outputs[0].quantization) == GRIDS
    conv = sole_node(graph, ops.IntegerConv)
    assert conv.name == LAYER
    np.testing.assert_array_equal(conv.inputs[1].data, STORED)
