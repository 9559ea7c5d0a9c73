"""Models that ONNX Runtime's own quantizer wrote, in each of its forms, against that runtime."""

import numpy as np
import onnx
import pytest

import nnc
from nnc.ir import Quantization
from nnc.passes.quantized import float_layers, lower_to_integers
from nnc.verification.frameworks import open_framework
from tests.support.environment import package
from tests.support.onnx_models import Fixed, floats, interpret, load, parse, run_onnx_runtime, single_node
from tests.support.onnx_quantizer import quantize_statically

NET = """
net (float[1,3,12,12] x) => (float[1,6] logits, float[1,6] scores) {
    a = Conv<pads=[1,1,1,1]>(x, w1, b1)
    b = Relu(a)
    c = Conv<pads=[1,1,1,1], group=8>(b, w2, b1)
    d = LeakyRelu<alpha=0.1>(c)
    e = Add(b, d)
    f = Sigmoid(e)
    g = Mul(e, f)
    h = MaxPool<kernel_shape=[2,2], strides=[2,2]>(g)
    i = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(g)
    j = Concat<axis=1>(h, i)
    k = GlobalAveragePool(j)
    l = Reshape(k, row)
    m = MatMul(l, w3)
    logits = Gemm<transB=1>(m, w4, b4)
    scores = Softmax(logits)
}
"""
WEIGHTS = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (16, 10), "w4": (6, 10), "b4": (6,)}
FEEDS = [{"x": x} for x in floats(6, 1, 3, 12, 12)]


@pytest.fixture
def source(tmp_path):
    model = parse(NET)
    del model.opset_import[1]
    arrays = {"row": np.array([1, -1]), **{name: floats(*shape) * 0.3 for name, shape in WEIGHTS.items()}}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    onnx.save(model, tmp_path / "float.onnx")
    return tmp_path / "float.onnx"


def references(graph, feed):
    """As `nnc verify` gets them: run as it is, the runtime overflows on processors without VNNI."""
    names = [output.name for output in graph.outputs]
    return map(open_framework(graph).run([list(feed.values())], names).get, names)


def assert_close(path, share):
    graph = nnc.load(path)
    for feed in FEEDS:
        for got, wanted in zip(nnc.Interpreter(graph).run(feed), references(graph, feed), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=share * np.abs(wanted).max(), strict=True)
    return graph


@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [("QDQ", "QInt8", "QInt8"), ("QDQ", "QUInt8", "QUInt8"), ("QOperator", "QUInt8", "QInt8")],
)
def test_static_models_are_integer_throughout(form, activations, weights, source, tmp_path):
    graph = assert_close(
        quantize_statically(source, tmp_path / "q.onnx", FEEDS, form, activations, weights=weights), 0.03
    )
    assert float_layers(graph) == []
    assert [node.op.kind for node in graph.nodes].count("IntegerConv") == 4


def test_dynamic_models_reach_the_integer_kernels(source, tmp_path):
    tools = package("onnxruntime.quantization", "onnxruntime")
    tools.quantize_dynamic(source, tmp_path / "q.onnx", weight_type=tools.QuantType.QUInt8)
    graph = assert_close(tmp_path / "q.onnx", 0.01)
    assert [node.op.kind for node in graph.nodes].count("IntegerConv") == 4


def unsigned(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(np.uint8)


def on(scale, zero_point):
    return Fixed(scale, np.float32), Fixed(zero_point, np.uint8)


@pytest.mark.parametrize("zero_point", [np.array(131, np.uint8), Fixed(131, np.uint8)], ids=["fed", "stored"])
@pytest.mark.parametrize(
    ("operator", "x", "weights", "weight_zero", "attributes"),
    [
        ("ConvInteger", (2, 4, 5, 6), (6, 2, 3, 3), 9, {"pads": [1, 2, 0, 1], "group": 2, "strides": [2, 1]}),
        ("MatMulInteger", (2, 3, 7), (7, 3), [0, 255, 77], {}),
    ],
)
def test_integer_products_are_exact(operator, x, weights, weight_zero, attributes, zero_point, tmp_path):
    operands = unsigned(*x), Fixed(unsigned(*weights)), zero_point, Fixed(weight_zero, np.uint8)
    model, feed = single_node(operator, *operands, **attributes)
    graph = load(model, tmp_path)
    assert "IntegerConv" in [node.op.kind for node in graph.nodes]
    np.testing.assert_array_equal(nnc.Interpreter(graph).run(feed), run_onnx_runtime(model, feed), strict=True)


MATRIX = Fixed(unsigned(5, 4))
MICROSOFT = {
    "QLinearWhere": ((floats(3, 4) > 0, unsigned(3, 4), *on(0.1, 7), unsigned(4), *on(0.2, 99), *on(0.2, 50)), {}),
    "QLinearGlobalAveragePool": ((unsigned(1, 3, 4, 5), *on(0.1, 7), *on(0.08, 3)), {"channels_last": 1}),
    "QLinearSoftmax": ((unsigned(2, 3, 4), *on(0.02, 7), *on(1 / 256, 0)), {"opset": 11, "axis": 1}),
    "QGemm": ((unsigned(3, 5), *on(0.1, 7), MATRIX, *on(0.01, 9), Fixed([9, -900, 0, 5], np.int32)), {"alpha": 2.0}),
    "DynamicQuantizeMatMul": ((floats(3, 5), MATRIX, *on(0.01, 9), Fixed(floats(4))), {}),
}


@pytest.mark.parametrize("operator", MICROSOFT)
def test_the_runtimes_own_operators(operator, tmp_path):
    operands, attributes = MICROSOFT[operator]
    model, feed = single_node(operator, *operands, domain="com.microsoft")
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*each) for each in attributes.items())
    (got,), (wanted,) = nnc.Interpreter(load(model, tmp_path)).run(feed), run_onnx_runtime(model, feed)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5 if got.dtype.kind == "f" else 1, strict=True)


def test_ports_take_the_scales_beside_them(tmp_path):
    operands = unsigned(1, 2, 3, 3), *on(0.5, 7), Fixed(unsigned(2, 2, 1, 1)), *on(0.01, 9), *on(0.25, 3)
    graph = load(single_node("QLinearConv", *operands)[0], tmp_path)
    assert [port.quantization for port in graph.inputs + graph.outputs] == [
        Quantization((0.5,), (7,)),
        Quantization((0.25,), (3,)),
    ]


def test_scales_that_fit_no_axis_are_refused(tmp_path):
    with pytest.raises(nnc.Error, match=r"float32\[2\] does not fit axis 1"):
        load(single_node("DequantizeLinear", unsigned(2, 3), Fixed([1, 2], np.float32))[0], tmp_path)


def beside_reference(folder, operator, *operands, **attributes):
    """The graph, and each of its outputs beside the one that `nnc verify` compares it with."""
    model, feed = single_node(operator, *operands, **attributes)
    graph = lower_to_integers(load(model, folder))
    return graph, zip(nnc.Interpreter(graph).run(feed), references(graph, feed), strict=True)


HIGH, LOUD = np.full((4, 16), 255, np.uint8), np.full((16, 16), 120, np.int8)
SIGNED = Fixed(0.01, np.float32), Fixed(0, np.int8)


@pytest.mark.parametrize(
    ("operator", "domain", "operands"),
    [
        ("MatMulInteger", "", (HIGH, Fixed(LOUD))),
        ("MatMulInteger", "", (LOUD, Fixed(LOUD))),
        ("QLinearMatMul", "", (HIGH, *on(0.1, 128), LOUD, *SIGNED, *on(2, 0))),
        ("QLinearMatMul", "", (LOUD, *SIGNED, Fixed(LOUD), *SIGNED, Fixed(0.2, np.float32), SIGNED[1])),
        ("DynamicQuantizeMatMul", "com.microsoft", (HIGH.astype(np.float32), Fixed(LOUD), SIGNED[0])),
    ],
)
def test_the_reference_never_saturates(operator, domain, operands, tmp_path):
    ((got, wanted),) = beside_reference(tmp_path, operator, *operands, domain=domain)[1]
    np.testing.assert_allclose(got, wanted, rtol=1e-6, strict=True)


def test_bytes_are_blended_in_integers(tmp_path):
    scales = Fixed([1, 1, 2, 1.5], np.float32)
    graph, ((got, wanted),) = beside_reference(tmp_path, "Resize", unsigned(1, 3, 4, 6), None, scales, mode="linear")
    assert float_layers(graph) == [] and got.dtype == wanted.dtype
    np.testing.assert_allclose(got.astype(int), wanted, rtol=0, atol=1)  # The runtime rounds towards 0.


@pytest.mark.parametrize("grid_shape", [(2,), (2, 16)], ids=["per tensor", "per column"])
def test_a_dynamically_quantized_lstm(grid_shape, tmp_path):
    weights = (Fixed(unsigned(2, rows, 16).view(np.int8)) for rows in (6, 4))
    grid = Fixed((1 + unsigned(*grid_shape) / 255) / 500, np.float32), Fixed(np.zeros(grid_shape, np.int8))
    operands = floats(5, 1, 6), *weights, Fixed(floats(2, 32)), None, None, None, None, *grid, *grid
    attributes = {"domain": "com.microsoft", "direction": "bidirectional", "hidden_size": 4, "outputs": 3}
    for got, wanted in beside_reference(tmp_path, "DynamicQuantizeLSTM", *operands, **attributes)[1]:
        np.testing.assert_allclose(got, wanted, rtol=0, atol=0.02, strict=True)  # It also rounds x and the state.


def test_a_long_integer_product_with_a_float_result_does_not_wrap(tmp_path):
    a, b, one = np.full((1, 70_000), 255, np.uint8), Fixed(np.full((70_000, 2), 127), np.int8), Fixed(1, np.float32)
    model, feed = single_node("MatMulIntegerToFloat", a, b, one, one, domain="com.microsoft")
    np.testing.assert_allclose(interpret(model, feed, tmp_path)[0], [[70_000 * 255 * 127] * 2], rtol=1e-6)
