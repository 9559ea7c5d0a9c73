"""What an ONNX file holds besides its operators: weights, names, types and opsets."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.importers import Boundary, import_model
from nnc.importers.onnx import supported_operators
from nnc.interpreter import Interpreter
from tests.support.onnx_models import floats, interpret, load, parse, single_node

SCALE = "g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }"
ONES = [np.ones(3, np.float32)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights.bin").write_bytes(np.arange(5, dtype=np.float32).tobytes())
    return tmp_path / "model"


def with_external_weights(**entries):
    model = parse(SCALE)
    (weights,) = model.graph.initializer
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return model


def test_external_weights_are_read_at_their_offset(folder):
    model = with_external_weights(location="weights.bin", offset=8, length=12)
    assert interpret(model, ONES, folder)[0].tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, r"absent\.bin is missing"),
        ({"location": "weights.bin", "offset": 12}, "cut short"),
        ({"location": "weights.bin", "offset": -4}, "do not fit"),
        ({"location": "weights.bin", "length": 8}, "do not fit"),
        ({}, "names no file"),
    ],
)
def test_bad_external_weights_are_explained(entries, message, folder):
    with pytest.raises(InvalidModel, match=message):
        load(with_external_weights(**entries), folder)


def test_external_weights_must_be_inside_the_folder(folder):
    outside = folder.parent / "outside.bin"
    outside.write_bytes(bytes(12))
    (folder / "link.bin").symlink_to(outside)
    for location in "../outside.bin", outside, "link.bin":
        with pytest.raises(InvalidModel, match="outside the model's folder"):
            load(with_external_weights(location=location), folder)


def test_a_model_and_its_weights_may_be_links_into_one_cache(folder):
    load(with_external_weights(location="weights.bin"), folder)
    for name in "model.onnx", "weights.bin":
        (folder.parent / "links").mkdir(exist_ok=True)
        (folder.parent / "links" / name).symlink_to(folder / name)
    graph = import_model(folder.parent / "links" / "model.onnx", Boundary())
    assert Interpreter(graph).run(ONES)[0].tolist() == [0, 1, 2]


def test_weights_that_do_not_fill_their_shape_are_refused(tmp_path):
    model = parse(SCALE)
    model.graph.initializer[0].float_data.pop()
    with pytest.raises(InvalidModel, match="tensor 'w' does not match"):
        load(model, tmp_path)


@pytest.mark.parametrize("indices", [[1, 3], [[0, 1], [1, 1]]])
def test_sparse_weights_become_dense(indices, tmp_path):
    model = parse("g () => (float[2,2] y) { y = Identity(w) }")
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    model.graph.sparse_initializer.add(values=values, indices=numpy_helper.from_array(np.array(indices)), dims=[2, 2])
    assert interpret(model, [], tmp_path)[0].tolist() == [[0, 5], [0, 7]]


def test_a_weight_listed_as_an_input_is_a_default(tmp_path):
    model = parse(SCALE)
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    assert interpret(model, ONES, tmp_path)[0].tolist() == [1, 2, 3]
    assert interpret(model, ONES, tmp_path, constants={"w": 5})[0].tolist() == [5, 5, 5]
    assert interpret(model, ONES * 2, tmp_path, inputs=["x", "w"])[0].tolist() == [1, 1, 1]


def test_a_cut_takes_the_type_that_onnx_infers(tmp_path):
    model = parse("g (float16[2,3] x) => (float16[3,2] z) { t = Transpose(x) y = Relu(t) z = Neg(y) }")
    graph = load(model, tmp_path, inputs=["t"], outputs=["y"])
    assert [str(port.type) for port in (*graph.inputs, *graph.outputs)] == ["float16[3x2]"] * 2


def test_an_extent_of_minus_one_is_unknown(tmp_path):
    model = parse("g (float[1,3] x) => (y) { y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    assert load(model, tmp_path).inputs[0].shape == (1, 3)


@pytest.mark.parametrize("narrow", ["Cast <to = 10> (x)", "CastLike(x, half)", "CastLike(x, computed)"])
def test_an_explicit_cast_to_float16_rounds(narrow, tmp_path):
    model = parse(f"""g (float x, float16 half) => (float y) {{
        computed = Neg(half)
        narrow = {narrow}
        y = Cast <to = 1> (narrow)
    }}""")
    assert interpret(model, [np.float32(2049), np.float16(0)], tmp_path) == [2048]


def test_float16_computes_in_float32(tmp_path):
    model = parse("g (float16 a, float16 b) => (float16 y) { sum = Add(a, b) y = Sub(sum, a) }")
    (y,) = interpret(model, [np.float16(2048), np.float16(1)], tmp_path)
    assert (y, y.dtype) == (1, np.float16)


def test_broadcasting_before_opset_7_aligns_at_an_axis(tmp_path):
    x, vector = floats(2, 3, 4, 3), floats(3)
    (total,) = interpret(*single_node("Add", x, vector, broadcast=1, axis=1, opset=6), tmp_path)
    (leaky,) = interpret(*single_node("PRelu", x, vector, opset=6), tmp_path)
    np.testing.assert_array_equal(total, x + vector[:, None, None])
    np.testing.assert_array_equal(leaky, np.where(x < 0, x * vector[:, None, None], x))


def test_other_types_are_refused_by_name(tmp_path):
    with pytest.raises(Unsupported, match="'x' is of string"):
        load(parse("g (string[1] x) => (string[1] y) { y = Identity(x) }"), tmp_path)


def test_a_second_file_is_refused(tmp_path):
    load(parse(SCALE), tmp_path)
    with pytest.raises(Error, match="leave out --weights"):
        import_model(tmp_path / "model.onnx", Boundary(), weights=tmp_path / "model.onnx")


def test_the_list_of_operators_has_converted_and_expanded_ones():
    names = set(supported_operators())
    assert {"Conv", "Resize", "Mish", "Softsign", "ImageScaler"} <= names
    assert not names & {"RegexFullMatch", "SequenceMap"}
