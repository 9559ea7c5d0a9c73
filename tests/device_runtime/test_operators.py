"""The reference kernels on bare TFLite files, against LiteRT and the interpreter."""

import re
import struct

import numpy as np
import pytest

import nnc
from nnc.importers.tflite.schema import BUILTINS
from scripts.operator_table import runtime_operators
from tests.importers.tflite import test_detection as detection
from tests.importers.tflite import test_quantization as quantized
from tests.importers.tflite.cases import ALL_CASES, case
from tests.importers.tflite.test_operators import litert_results
from tests.importers.tflite.writer import Writer, assert_same, bools, fed, floats, ints, model_of, weights
from tests.support.nnfw import Refused, Session

i32, i64, u8 = np.int32, np.int64, np.uint8
STRIDES, LISTED = quantized.STRIDES, runtime_operators()


@pytest.fixture
def run(nnfw, tmp_path):
    return lambda writer: Session(nnfw, writer.save(tmp_path), REFERENCE_KERNELS=1).run(writer.arrays)


def combined(cases):
    writer = Writer()
    for kind, operands, options in cases:
        writer.apply(kind, *operands, **options)
    return writer


def test_the_docs_list_exactly_the_operators_that_it_has(run):
    def is_known(kind):
        with pytest.raises(Refused) as refusal:
            run(model_of(kind, *[None] * 30, results=9))
        return not re.search("does not have this operator|no kernel is registered", str(refusal.value))

    builtins = {kind for kind, code in vars(BUILTINS).items() if kind.isupper() and isinstance(code, int)}
    assert set(filter(is_known, builtins | set(LISTED))) == set(LISTED)


@pytest.mark.parametrize("kind", sorted({kind for kind, _, _ in ALL_CASES}.intersection(LISTED)))
def test_operator_matches_litert(kind, run):
    writer = combined(one for one in ALL_CASES if one[0] == kind)
    assert_same(run(writer), litert_results(kind, writer))


@pytest.mark.parametrize(("levels", "options"), detection.CASES)
def test_detection_tail_matches_litert(levels, options, run):
    assert_same(run(detection.add_detector(Writer(), levels, options)), detection.litert_results(levels, options))


@pytest.mark.parametrize(
    ("options", "message"),
    [(b"\x07", "'max_detections' is missing"), ({"y_scale": "ten"}, "'y_scale'"), ({"num_classes": 3}, "3 classes")],
)
def test_detection_tail_names_a_wrong_option(options, message, run):
    with pytest.raises(Refused, match=message):
        run(detection.add_detector(Writer(), 16, options))


def long_cases():
    """Beyond one chunk and one tile, in each way that the walks cut their work."""
    for a, b in [
        ((700, 3), (3,)),
        ((2, 1300), (1300,)),
        ((3, 300, 5), (3, 1, 5)),
        ((90, 1), (2, 1, 70)),
        ((1100,), ()),
    ]:
        yield case("SUB", floats(*a), floats(*b), fusedActivationFunction=1)
    yield case("SELECT_V2", bools(300, 1), ints(4), ints(2, 300, 4), result=i32)
    yield case("ADD_N", floats(1100), floats(1100), floats(1100))
    yield case("TRANSPOSE", floats(2, 3, 20, 30), [0, 2, 3, 1])
    yield case("TRANSPOSE", ints(40, 2, 300, dtype=np.int8), [2, 1, 0], result=np.int8)
    for axes in [1, 2], [0, 3], [0, 1, 2, 3]:
        yield case("MEAN", floats(2, 3, 2, 600), axes, keepDims=True)
    yield case("BATCH_MATMUL", floats(2, 5, 37, low=-1, high=1), floats(37, 35, low=-1, high=1), adjointLhs=False)
    yield case("FULLY_CONNECTED", floats(3, 37, low=-1, high=1), floats(11, 37, low=-1, high=1))
    yield case("PAD", floats(2, 3, 4, 5), [[0, 0], [1, 2], [3, 0], [0, 0]])
    yield case("PADV2", floats(0, 3), [[1, 1], [0, 2]], np.float32(0.3))
    yield case("CONCATENATION", floats(2, 0), floats(2, 600), floats(2, 1), axis=1)
    yield case("SPACE_TO_BATCH_ND", floats(1, 1, 2, 1), [3, 4], [[4, 1], [0, 6]])
    yield case("GATHER", floats(3, 4), fed([-1, -4, 2]), axis=1)
    yield case(
        "STRIDED_SLICE", floats(4, 5), fed([-2, 0]), fed([0, 0]), [1, 1], shrinkAxisMask=1, beginMask=2, endMask=2
    )
    yield case("INSTANCE_NORM", floats(2, 3, 4, 5), weights(5), weights(5), epsilon=0.1, fusedActivationFunction=1)
    for padding in 1, 2:
        operands = floats(1, 4, 5, 3), weights(2, 3, 4, 3), weights(2)
        yield case("Convolution2DTransposeBias", *operands, customOptions=list(struct.pack("<3i", padding, 3, 2)))


def typed_cases():
    for dtype in np.int8, u8, np.int16, np.uint16, i32, np.uint32, i64, np.uint64:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ends = np.array([low, high, high // 3, 0, 1, 3, max(low, -1), max(low, -5)], dtype)
        a, b = fed(ends[:, None], dtype), fed(ends, dtype)
        for kind in "ADD", "MUL", "MAXIMUM", "RIGHT_SHIFT":
            yield case(kind, a, b, result=dtype)
        for kind in "DIV", "FLOOR_DIV", "FLOOR_MOD":
            yield case(kind, a, fed(ends[ends != 0], dtype), result=dtype)
        yield case("POW", fed(ends[ends != 0, None], dtype), b, result=dtype)
        yield case("POW", a, fed(ends[ends >= 0], dtype), result=dtype)
        yield case("LESS", a, b, result=bool)
        yield case("REDUCE_MIN", fed(np.zeros((2, 0)), dtype), [1], keepDims=False, result=dtype)
        yield case("BATCH_MATMUL", a, fed(ends[None], dtype), adjointLhs=False, result=dtype)
        yield case("CAST", fed([np.nan, -np.inf, -3e9, -1.9, 200.7, 1e19, 1e30], np.float32), result=dtype)
    for dtype in np.float32, np.float64:
        odd = fed([np.nan, np.inf, -np.inf, 0, -1e-9, 0.7, -200, 200], dtype)
        for kind in "LOGISTIC", "TANH", "ELU", "RELU6", "SIGN", "ROUND":
            yield case(kind, odd, result=dtype)
        yield case("MINIMUM", odd, fed(odd.array[:, None], dtype), result=dtype)
        yield case("ARG_MIN", fed(odd.array[::-1], dtype), 0, outputType=4, result=i64)
        yield case("LOG_SOFTMAX", fed(odd.array[2:], dtype), result=dtype)
        yield case(
            "CONV_2D", fed(weights(1, 4, 4, 3), dtype), weights(2, 3, 3, 3, dtype=dtype), **STRIDES, result=dtype
        )


@pytest.mark.parametrize("cases", [list(long_cases()), list(typed_cases())], ids=["long", "typed"])
def test_edges_match_the_interpreter(cases, run, tmp_path):
    writer = combined(cases)
    assert_same(run(writer), writer.run(tmp_path))


# The interpreter folds a constant term, or a slope, into its fixed-point sum.
ROUNDED_OTHERWISE = {"add a constant", "prelu", *quantized.IN_FLOAT}


@pytest.mark.parametrize("name", quantized.IN_INTEGERS | quantized.IN_FLOAT)
def test_quantized_operator_has_the_interpreters_bits(name, run, tmp_path):
    writer = (quantized.IN_INTEGERS | quantized.IN_FLOAT)[name]()
    (got,), (wanted,) = run(writer), nnc.Interpreter(nnc.load(writer.save(tmp_path))).run(writer.arrays)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=name in ROUNDED_OTHERWISE, strict=True)
    assert np.mean(got != wanted) < 0.05


@pytest.mark.parametrize("label", [np.int8, u8])
def test_dynamic_range_weights_are_signed_under_either_label(label, run, tmp_path):
    x, stored = floats(2, 8), quantized.numbers(3, 8).array.view(label)
    operands = (lambda w: w.input(x)), (lambda w: w.constant(stored, quantization=quantized.scaled(0.01)))
    writer = quantized.model("FULLY_CONNECTED", *operands, dtype=np.float32, scale=None)
    assert_same(run(writer), writer.run(tmp_path))


X, IMAGE = floats(2, 3), floats(1, 4, 4, 3)
REFUSALS = {
    "its shape 't1' must be constant": case("RESHAPE", X, fed([3, 2])),
    "its axes 't1' must be constant": case("SUM", X, fed([0]), keepDims=True),
    "its start 't1' must be constant": case("SLICE", X, fed([0, 0]), [1, -1]),
    r"\[2, 3\] cannot become \[4, 1\]": case("RESHAPE", X, [4, -1]),
    r"\[2, 3\] and \[2\] do not broadcast": case("ADD", X, floats(2)),
    "'t1' must be float32, not int32": case("MUL", X, ints(3)),
    "not defined on 't0', which is uint8 without a scale": case("TANH", ints(3, low=0, dtype=u8), result=u8),
    "fused activation 4": case("ADD", X, X, fusedActivationFunction=4),
    "FULLY_CONNECTED has a value in field 1": case("FULLY_CONNECTED", X, weights(2, 3), weightsFormat=1),
    "strides and its dilations must be positive": case("CONV_2D", IMAGE, weights(2, 1, 1, 3)),
    "window of 5 does not fit in 4": case("CONV_2D", IMAGE, weights(2, 5, 1, 3), padding=1, **STRIDES),
    r"weights \[2, 1, 1, 2\] do not fit": case("CONV_2D", IMAGE, weights(2, 1, 1, 2), **STRIDES),
    "bias 't2' must have 2 element": case("CONV_2D", IMAGE, weights(2, 1, 1, 3), weights(3), **STRIDES),
    r"output shape \[1, 3, 4, 2\] does not fit its input \[1, 4, 4, 3\]": case(
        "TRANSPOSE_CONV", [1, 3, 4, 2], weights(2, 3, 3, 3), IMAGE, **STRIDES
    ),
    "output shape must have 2 channel": case("TRANSPOSE_CONV", [1, 4, 4, 3], weights(2, 3, 3, 3), IMAGE, **STRIDES),
    "axis 1 twice": case("TRANSPOSE", X, [1, -1]),
    "too many elements": case("TILE", X, [2**20, 2**20]),
    "paddings is negative": case("PAD", X, [[0, 0], [-1, 0]]),
    "2 parts do not make up axis 1": case("SPLIT", 1, X, numSplits=2, results=2),
    "DIV.*divided by zero": case("DIV", fed([1, 2]), fed([1, 0]), result=i32),
    "FLOOR_DIV.*divided by zero": case("FLOOR_DIV", fed([1, 2]), fed([1, 0]), result=i32),
    "FLOOR_MOD.*divided by zero": case("FLOOR_MOD", fed([1, 2]), fed([1, 0]), result=i32),
    "POW.*divided by zero": case("POW", fed([1, 0]), fed([1, -1]), result=i32),
    "the index 3 is out of range": case("GATHER", X, fed([0, 3]), axis=1),
    "the slice 2:4 leaves axis 1": case("SLICE", X, fed([0, 2]), [1, 2]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_its_cause(message, run):
    kind, operands, options = REFUSALS[message]
    with pytest.raises(Refused, match=message):
        run(model_of(kind, *operands, **options))


def test_another_operators_options_are_refused(run):
    writer = model_of("SOFTMAX", X, beta=1)
    writer.graph.operators[0].builtinOptionsType += 1
    with pytest.raises(Refused, match="SOFTMAX has the options of another operator"):
        run(writer)
