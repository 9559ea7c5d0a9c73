from contextlib import suppress

import numpy as np
import pytest

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.importers import Boundary, import_model, tflite
from nnc.importers.tflite.schema import circle
from nnc.interpreter import Interpreter
from tests.importers.tflite.cases import ALL_CASES
from tests.importers.tflite.writer import Fed, Writer, assert_same, floats, ints, model_of, table, weights


def dense_layer():
    return model_of("FULLY_CONNECTED", floats(1, 4), weights(3, 4), weights(3), fusedActivationFunction=1)


def test_files_are_recognised_by_content(tmp_path):
    for identifier, known in (b"TFL3", True), (b"CIR0", True), (b"ABCD", False):
        assert tflite.recognises(dense_layer().save(tmp_path, identifier)) == known
    assert not tflite.recognises(tmp_path)


def test_circle_may_have_the_version_that_one_writes(tmp_path):
    writer = dense_layer()
    expected, writer.model.version = writer.run(tmp_path), 0
    assert_same(Interpreter(import_model(writer.save(tmp_path, b"CIR0"), Boundary())).run(writer.arrays), expected)
    with pytest.raises(Unsupported, match="schema version 0"):
        writer.load(tmp_path)


def test_a_second_file_is_refused(tmp_path):
    path = dense_layer().save(tmp_path)
    with pytest.raises(Error, match="leave out --weights"):
        import_model(path, Boundary(), weights=path)


def test_weights_are_views_of_the_file(tmp_path):
    path = dense_layer().save(tmp_path)
    owner = tflite.read(path, None).constant("t1").data
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert owner == path.read_bytes()


def test_buffers_after_the_flatbuffer(tmp_path):
    writer = dense_layer()
    expected, data = writer.run_litert(), writer.model.buffers[1].data.tobytes()
    writer.model.buffers[1] = table("Buffer", offset=2048, size=len(data))
    path = tmp_path / "large.tflite"
    path.write_bytes(writer.bytes().ljust(2048, b"\0") + data)
    assert_same(Interpreter(import_model(path, Boundary())).run(writer.arrays), expected)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InvalidModel, match="reaches to byte 2096"):
        import_model(path, Boundary())


def test_old_files_have_only_the_narrow_operator_code(tmp_path):
    writer = dense_layer()
    writer.model.operatorCodes[0].builtinCode = 0
    assert_same(writer.run(tmp_path), writer.run_litert())


def test_empty_and_repeated_names_stay_apart(tmp_path):
    writer = Writer()
    inner, taken = writer.tensor(np.float32, name="x"), writer.constant(weights(3), name="x_0")
    a, b = writer.input(floats(3), name="x"), writer.input(floats(3), name=None)
    last, result = writer.tensor(np.float32, name=""), writer.tensor(np.float32, name="x")
    writer.operator("SUB", [a, b], [inner])
    writer.operator("MUL", [inner, taken], [last])
    writer.operator("ADD", [last, a], [result])
    writer.graph.outputs = [result]
    graph = writer.load(tmp_path)
    assert [value.name for value in (*graph.inputs, *graph.outputs)] == ["x", "tensor_3", "x_5"]
    assert_same(writer.run(tmp_path), writer.run_litert())


def test_open_extents_come_from_the_shape_signature(tmp_path):
    writer = model_of("RELU", floats(1, 1, 3))
    writer.graph.tensors[0].shapeSignature = [-1, 1, 3]
    assert writer.load(tmp_path).outputs[0].shape == (1, 1, 3)
    writer.graph.tensors[0].shapeSignature = [-1, -1, -1]
    with pytest.raises(Error, match=r"without a name in \?x\?x3, of .t0."):
        writer.load(tmp_path)
    assert writer.load(tmp_path, input_shapes={"t0": (2, 5, 3)}).outputs[0].shape == (2, 5, 3)


def composite_model(decomposition=1):
    """Calls (a - b, a) twice, the second time on the first call's results."""
    writer = Writer()
    main = writer.graph
    values = [writer.input(floats(3)), writer.input(floats(3))]
    for _ in range(2):
        results = [writer.tensor(np.float32, [3]) for _ in range(2)]
        call = writer.operator("STABLEHLO_COMPOSITE", values, results)
        call.builtinOptions2Type = circle.BuiltinOptions2.BuiltinOptions2.StableHLOCompositeOptions
        call.builtinOptions2 = table(
            "StableHLOCompositeOptions", name="step", decompositionSubgraphIndex=decomposition, compositeAttributes=[]
        )
        values = main.outputs = results
    writer.graph = table("SubGraph", tensors=[], operators=[], inputs=[0, 1], outputs=[2, 3])
    a, b, difference, same = (writer.tensor(np.float32, [3]) for _ in range(4))
    writer.operator("SUB", [a, b], [difference])
    writer.operator("MAXIMUM", [a, a], [same])
    writer.model.subgraphs.append(writer.graph)
    writer.graph = main
    return writer


def test_a_composite_operator_is_its_decomposition(tmp_path):
    writer = composite_model()
    assert_same(writer.run(tmp_path), writer.run_litert("BUILTIN_WITHOUT_DEFAULT_DELEGATES"))


@pytest.mark.parametrize("decomposition", [0, 2])
def test_a_decomposition_must_be_another_subgraph(decomposition, tmp_path):
    with pytest.raises(InvalidModel, match=f"subgraph {decomposition}"):
        composite_model(decomposition).load(tmp_path)


@pytest.mark.parametrize("quantized", [0, 1, 2])
def test_quantized_tensors_are_never_plain_integers(quantized, tmp_path):
    writer = model_of("ADD", ints(3, dtype=np.int8), weights(3, dtype=np.int8), result=np.int8)
    writer.graph.tensors[quantized].quantization = table("QuantizationParameters", scale=[0.5], zeroPoint=[0])
    with pytest.raises(InvalidModel, match=r"differ in type|its operands have none"):
        writer.load(tmp_path)


def test_a_scale_on_a_float_tensor_means_nothing(tmp_path):
    writer = dense_layer()
    writer.graph.tensors[0].quantization = table("QuantizationParameters", scale=[0.5], zeroPoint=[0])
    assert_same(writer.run(tmp_path), writer.run_litert())


def test_what_is_cut_away_need_not_be_supported(tmp_path):
    writer = dense_layer()
    words = writer.tensor(np.float32)
    writer.operator("SKIP_GRAM", writer.graph.outputs, [words])
    writer.graph.outputs = [words]
    with pytest.raises(Unsupported, match=r"(?s)strings are not supported.*--outputs t3"):
        writer.load(tmp_path)
    assert writer.load(tmp_path, outputs=["t3"]).outputs[0].shape == (1, 3)


@pytest.mark.parametrize(
    ("part", "field", "value", "error", "message"),
    [
        ("model", "version", 2, Unsupported, "schema version 2"),
        ("model", "subgraphs", [], InvalidModel, "no graph"),
        ("operator", "inputs", [0, 9], InvalidModel, "tensor 9"),
        ("operator", "outputs", [0], InvalidModel, "defines a tensor twice"),
        ("operator", "opcodeIndex", 7, InvalidModel, "operator code 7"),
        ("weights", "buffer", 8, InvalidModel, "buffer 8"),
        ("weights", "buffer", 0, InvalidModel, "nothing defines the tensor 't1'"),
        ("weights", "shape", [3, 5], InvalidModel, "holds 48 bytes"),
        ("weights", "type", 5, Unsupported, "type STRING"),
        ("weights", "isVariable", True, Unsupported, "variable tensors"),
        ("weights", "compressionType", 1, Unsupported, "compressed or stored in another file"),
    ],
)
def test_a_wrong_field_is_named(part, field, value, error, message, tmp_path):
    writer = dense_layer()
    parts = {"model": writer.model, "operator": writer.graph.operators[0], "weights": writer.graph.tensors[1]}
    setattr(parts[part], field, value)
    with pytest.raises(error, match=message):
        writer.load(tmp_path)


def test_a_file_cut_short_is_an_error(tmp_path):
    content, path = dense_layer().bytes(), tmp_path / "short.tflite"
    for length in range(8, len(content) - 4, 5):
        path.write_bytes(content[:length])
        with pytest.raises(InvalidModel, match=r"short\.tflite"):
            import_model(path, Boundary())


def test_no_damaged_byte_escapes_as_another_exception(tmp_path):
    content, path = dense_layer().bytes(), tmp_path / "damaged.tflite"
    imported = 0
    for position in range(len(content)):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x85]) + content[position + 1 :])
        with suppress(Error):
            import_model(path, Boundary())
            imported += 1
    assert 0 < imported < len(content)


@pytest.mark.parametrize("rounds", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_no_wrong_operand_escapes_as_another_exception(rounds, tmp_path):
    random, ran = np.random.default_rng(0), 0
    for kind, operands, options in ALL_CASES * rounds:
        shape = random.integers(0, 4, random.integers(0, 5))
        wrong = random.integers(-3, 6, shape).astype(random.choice(["float32", "int32", "int32", "uint8", "bool"]))
        changed = list(operands)
        changed[random.integers(len(changed))] = Fed(wrong) if random.random() < 0.4 else wrong
        with suppress(Error):
            model_of(kind, *changed, **options).run(tmp_path)
            ran += 1
    assert 0.05 < ran / (len(ALL_CASES) * rounds) < 1
