"""Quantized operators against LiteRT's reference kernels, and the quirks of real files."""

import numpy as np
import pytest

import nnc
from nnc.ir import Quantization
from nnc.passes.quantized import float_layers
from tests.importers.tflite.writer import Writer, ints, table

STRIDES = {"strideH": 1, "strideW": 1}
POOL = {"filterHeight": 3, "filterWidth": 2, **STRIDES}
CHANNELS = np.geomspace(1e-3, 4e-3, 4)


def scaled(scale, zero_point=0, axis=0):
    scales = np.ravel(scale).tolist()
    return table("QuantizationParameters", scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis)


def numbers(*shape, dtype=np.int8):
    limits = np.iinfo(dtype if np.dtype(dtype).itemsize <= 2 else np.int16)
    return ints(*shape, low=limits.min + 1, high=limits.max + 1, dtype=dtype)


def fed(*shape, dtype=np.int8, scale=0.03, zero=-7):
    return lambda writer: writer.input(numbers(*shape, dtype=dtype), quantization=scaled(scale, zero))


def stored(*shape, dtype=np.int8, scale=CHANNELS, zero=0, axis=0):
    return lambda writer: writer.constant(numbers(*shape, dtype=dtype).array, quantization=scaled(scale, zero, axis))


def plain(values):
    return lambda writer: writer.constant(values)


def model(kind, *operands, dtype=np.int8, scale=0.05, zero=5, **options):
    writer = Writer()
    writer.graph.outputs = [writer.tensor(dtype, quantization=scale and scaled(scale, zero))]
    writer.operator(kind, [operand(writer) for operand in operands], writer.graph.outputs, **options)
    return writer


X, OTHER, BIAS = fed(1, 5, 6, 4), fed(1, 5, 6, 4, scale=0.02, zero=30), stored(4, dtype=np.int32, scale=0.03 * CHANNELS)
UNSIGNED, LIKE_X = fed(1, 5, 6, 4, dtype=np.uint8, zero=120), {"scale": 0.03, "zero": -7}
WIDE = fed(1, 5, 6, 4, dtype=np.int16, scale=1e-4, zero=0)

IN_INTEGERS = {
    "conv": lambda: model("CONV_2D", X, stored(4, 3, 3, 4), BIAS, fusedActivationFunction=3, **STRIDES),
    "uint8 conv": lambda: model(
        "CONV_2D",
        UNSIGNED,
        stored(4, 3, 3, 4, dtype=np.uint8, scale=2e-3, zero=131),
        stored(4, dtype=np.int32, scale=6e-5),
        dtype=np.uint8,
        zero=128,
        **STRIDES,
    ),
    "depthwise": lambda: model("DEPTHWISE_CONV_2D", X, stored(1, 3, 3, 4, axis=3), BIAS, depthMultiplier=1, **STRIDES),
    "transposed": lambda: model(
        "TRANSPOSE_CONV", plain([1, 10, 12, 4]), stored(4, 3, 3, 4), X, BIAS, strideH=2, strideW=2
    ),
    "dense": lambda: model("FULLY_CONNECTED", X, stored(4, 24), BIAS),
    "matrix product": lambda: model("BATCH_MATMUL", X, stored(4, 3, scale=2e-3), adjointLhs=False),
    "sub": lambda: model("SUB", X, OTHER, fusedActivationFunction=1),
    "mul": lambda: model("MUL", X, OTHER, fusedActivationFunction=0),
    "add a constant": lambda: model("ADD", X, stored(4, scale=0.01, zero=3), fusedActivationFunction=0),
    "prelu": lambda: model("PRELU", X, stored(1, 1, 4, scale=0.004)),
    "leaky relu": lambda: model("LEAKY_RELU", X, alpha=0.2),
    "hard swish": lambda: model("HARD_SWISH", X),
    "tanh": lambda: model("TANH", X, scale=1 / 128, zero=0),
    "softmax": lambda: model("SOFTMAX", X, scale=1 / 256, zero=-128, beta=0.7),
    "mean": lambda: model("MEAN", X, plain([1, 2]), scale=0.005, keepDims=True),
    "average pool": lambda: model("AVERAGE_POOL_2D", X, **LIKE_X, **POOL),
    "max pool": lambda: model("MAX_POOL_2D", X, **LIKE_X, **POOL),
    "bilinear": lambda: model("RESIZE_BILINEAR", X, plain([9, 11]), **LIKE_X, halfPixelCenters=True),
    "pad": lambda: model("PAD", X, plain([[0, 0], [1, 2], [0, 1], [0, 0]]), **LIKE_X),
    "pad with a value": lambda: model(
        "PADV2", X, plain([[0, 0], [1, 2], [0, 1], [0, 0]]), stored(1, **LIKE_X), **LIKE_X
    ),
    "concatenation": lambda: model(
        "CONCATENATION", UNSIGNED, fed(1, 5, 6, 2, dtype=np.uint8, scale=0.01, zero=3), dtype=np.uint8, zero=99, axis=3
    ),
    "requantize": lambda: model("QUANTIZE", X, dtype=np.uint8, zero=100),
    "reshape ignores the scales": lambda: model("RESHAPE", X, plain([-1])),
    "dequantize": lambda: model("DEQUANTIZE", X, dtype=np.float32, scale=None),
}
IN_FLOAT = {
    "int16 conv": lambda: model(
        "CONV_2D",
        WIDE,
        stored(4, 3, 3, 4),
        stored(4, dtype=np.int64, scale=1e-4 * CHANNELS),
        dtype=np.int16,
        scale=4e-4,
        zero=0,
        **STRIDES,
    ),
    "l2 norm": lambda: model("L2_NORMALIZATION", X, scale=1 / 128, zero=0, fusedActivationFunction=0),
}


@pytest.mark.parametrize("name", IN_INTEGERS | IN_FLOAT)
def test_within_a_step_of_litert(name, tmp_path):
    writer = (IN_INTEGERS | IN_FLOAT)[name]()
    graph = nnc.load(writer.save(tmp_path))
    (got,), (wanted,) = nnc.Interpreter(graph).run(writer.arrays), writer.run_litert()
    assert len(np.unique(wanted)) > 2
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1 if got.dtype.kind != "f" else 0, strict=True)
    assert bool(float_layers(graph)) == (name in IN_FLOAT)


def test_only_the_ports_carry_their_quantization(tmp_path):
    graph = nnc.load(IN_INTEGERS["reshape ignores the scales"]().save(tmp_path)).copy()
    assert graph.inputs[0].quantization == Quantization((float(np.float32(0.03)),), (-7,))
    assert graph.outputs[0].quantization == Quantization((float(np.float32(0.05)),), (5,))
    assert graph.results[0][1].quantization is None
    artifact = nnc.compile(graph, tmp_path / "out", emit="source")
    assert [port.quantization for port in (*artifact.inputs, *artifact.outputs)] == [
        port.quantization for port in graph.inputs + graph.outputs
    ]


@pytest.mark.parametrize("quirk", [None, scaled(0.03 * CHANNELS, axis=3), scaled(1.0)])
def test_a_bias_is_in_steps_of_the_products_whatever_it_says(quirk, tmp_path):
    writer = IN_INTEGERS["depthwise"]()
    (wanted,) = writer.run(tmp_path)
    writer.graph.tensors[-1].quantization = quirk
    np.testing.assert_array_equal(writer.run(tmp_path)[0], wanted)


@pytest.mark.parametrize("label", [np.int8, np.uint8])
def test_dynamic_range_weights_are_signed_under_either_label(label, tmp_path):
    x, weights = np.linspace(-1, 1, 8, dtype=np.float32)[None], numbers(3, 8).array
    writer = Writer()
    operands = [writer.tensor(np.float32, x.shape), writer.constant(weights.view(label), quantization=scaled(0.25))]
    writer.graph.inputs, writer.arrays, writer.graph.outputs = operands[:1], [x], [writer.tensor(np.float32)]
    writer.operator("FULLY_CONNECTED", [*operands, -1], writer.graph.outputs)
    np.testing.assert_allclose(writer.run(tmp_path)[0], x @ weights.T * 0.25, atol=1e-4)
    np.testing.assert_allclose(writer.run_litert()[0], x @ weights.T * 0.25, atol=0.5)


@pytest.mark.parametrize(
    ("tensor", "quantization", "message"),
    [
        (0, None, "integer without a scale"),
        (1, scaled(-1.0), "negative or not finite"),
        (1, scaled(1.0, 300), "out of range"),
        (2, scaled([1.0, 2.0]), "2 scales of 't2' do not fit axis 0"),
    ],
)
def test_nonsense_is_refused(tensor, quantization, message, tmp_path):
    writer = IN_INTEGERS["conv"]()
    writer.graph.tensors[tensor].quantization = quantization
    with pytest.raises(nnc.Error, match=message):
        writer.load(tmp_path)
