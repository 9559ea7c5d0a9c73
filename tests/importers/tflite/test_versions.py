"""Files of the early schemas, written field by field, against LiteRT on the same net in today's."""

import flatbuffers
import numpy as np
import pytest

import nnc
from nnc.errors import InvalidModel, Unsupported
from nnc.importers.tflite import supported_operators
from nnc.importers.tflite.schema import BUILTINS, name_of
from tests.importers.tflite.writer import Writer, assert_same, floats, weights
from tests.support.damage import load_damaged

X = floats(1, 6, 6, 2)
FILTERS, TAPS, MATRIX, BIAS = weights(4, 3, 3, 2), weights(1, 2, 2, 4), weights(4, 2), weights(4)
WINDOW = {"padding": 1, "strideW": 1, "strideH": 2}
POOL = WINDOW | {"filterWidth": 3, "filterHeight": 2}
# The operator, its code before version 2, its options' number, its operands after X, and its options in their order.
OPERATORS = [
    ("CONV_2D", 1, 1, [FILTERS, BIAS], WINDOW | {"fusedActivationFunction": 2}),
    ("DEPTHWISE_CONV_2D", 2, 2, [TAPS, BIAS], WINDOW | {"depthMultiplier": 2, "fusedActivationFunction": 3}),
    ("TANH", 5, 0, [], {}),
    ("RELU", 6, 0, [], {}),
    ("AVERAGE_POOL_2D", 7, 5, [], POOL),
    ("MAX_POOL_2D", 8, 5, [], POOL),
    ("L2_POOL_2D", 9, 5, [], POOL),
    ("LOGISTIC", 10, 0, [], {}),
    ("RELU6", 13, 0, [], {}),
    ("FULLY_CONNECTED", 15, 8, [MATRIX, BIAS], {"fusedActivationFunction": 1}),
    ("SOFTMAX", 17, 9, [], {"beta": 0.5}),
    ("CONCATENATION", 18, 10, [weights(1, 6, 6, 1)], {"axis": 3}),
    ("ADD", 20, 11, [weights(2)], {"fusedActivationFunction": 1}),
    ("L2_NORMALIZATION", 21, 12, [], {"fusedActivationFunction": 0}),
    ("LOCAL_RESPONSE_NORMALIZATION", 22, 13, [], {"radius": 1, "bias": 1.0, "alpha": 0.5, "beta": 0.75}),
    ("RESIZE_BILINEAR", 23, 15, [], {"newHeight": 9, "newWidth": 4}),
    ("RESHAPE", 25, 17, [], {"newShape": np.int32([8, 9])}),
    ("SPACE_TO_DEPTH", 27, 19, [], {"blockSize": 2}),
]


def pack(builder, item):
    """A tuple is a table's fields, and a list is a vector of tables. An enumeration's number is the low byte."""
    if isinstance(item, str):
        return builder.CreateString(item)
    if isinstance(item, np.ndarray):
        return builder.CreateNumpyVector(item)
    parts = [part if isinstance(part, int | float | None) else [pack(builder, part)] for part in item]
    if isinstance(item, list):
        builder.StartVector(4, len(parts), 4)
        for (offset,) in reversed(parts):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    builder.StartObject(len(parts))
    for field, part in enumerate(parts):
        if isinstance(part, list):
            builder.PrependUOffsetTRelativeSlot(field, part[0], 0)
        elif part is not None:
            (builder.PrependInt32Slot if isinstance(part, int) else builder.PrependFloat32Slot)(field, part, 0)
    return builder.EndObject()


def old_file(version, operators, stated_version=None):
    tensors, codes, nodes, buffers = [(np.int32(X.array.shape), 0, None, "x")], [], [], [()]
    for kind, first_code, options_number, operands, options in operators:
        inputs = [0, *range(len(tensors), len(tensors) + len(operands))]
        for array in operands:
            buffers.append((array.ravel().view(np.uint8),))
            tensors.append((np.int32(array.shape), 0, len(buffers) - 1 if version == 3 else buffers[-1][0]))
        tensors.append((None, 0, None, kind))
        ports = np.int32(inputs), np.int32([len(tensors) - 1])
        nodes.append((len(codes), *ports, options_number, tuple(options.values()) or None))
        codes.append((first_code if version < 2 else getattr(BUILTINS, kind),))
    graph = tensors, np.int32([0]), np.concatenate([node[2] for node in nodes])
    later = version if stated_version is None else stated_version, codes, [(*graph, nodes)], "made by a test"
    builder = flatbuffers.Builder()
    model = (*graph, codes, nodes) if version == 0 else (*later, buffers) if version == 3 else later
    builder.Finish(pack(builder, model), b"TFL3" if version == 3 else None)
    return bytes(builder.Output())


def litert_result(kind, _code, _number, operands, options):
    writer = Writer()
    if kind == "RESIZE_BILINEAR":
        operands, options = [list(options.values())], {"alignCorners": False}
    writer.apply(kind, X, *operands, **options)
    return writer.run_litert("BUILTIN_WITHOUT_DEFAULT_DELEGATES")[0]


@pytest.mark.parametrize(("version", "stated"), [(0, None), (1, 0), (1, 1), (2, 2), (3, 3)])
def test_every_version_gives_todays_results(version, stated, tmp_path):
    operators = OPERATORS if version else OPERATORS[:-2]
    (tmp_path / "model").write_bytes(old_file(version, operators, stated))
    graph = nnc.load(tmp_path / "model")
    assert [port.name for port in (*graph.inputs, *graph.outputs)] == ["x", *(kind for kind, *_ in operators)]
    assert_same(nnc.Interpreter(graph).run([X.array]), [litert_result(*operator) for operator in operators])


@pytest.mark.parametrize(("code", "error", "message"), [(26, Unsupported, "SKIP_GRAM"), (99, InvalidModel, "valid")])
def test_old_codes_that_cannot_be_compiled(code, error, message, tmp_path):
    (tmp_path / "model").write_bytes(old_file(1, [("y", code, 0, [], {})]))
    with pytest.raises(error, match=message):
        nnc.load(tmp_path / "model")


@pytest.mark.parametrize("version", [0, 2])
def test_damage_never_escapes_as_a_raw_exception(version, tmp_path):
    load_damaged(old_file(version, [OPERATORS[0], OPERATORS[15]]), tmp_path / "model", 300)


def test_every_numeric_builtin_of_the_first_fifty_has_a_converter():
    # Of strings; no operator of its own; and one that no runtime has ever defined.
    others = {"SKIP_GRAM", "CUSTOM", "CONCAT_EMBEDDINGS"}
    assert {name_of(BUILTINS, code) for code in range(50)} - others <= set(supported_operators())
    assert len(supported_operators()) >= 110
