"""The part of import that every format shares, driven through ONNX models because they are the easiest to write."""

import numpy as np
import pytest

from nnc.errors import Error, InvalidModel, Unsupported
from nnc.importers.onnx.operators import CONVERTERS
from tests.support.onnx_models import interpret, load, parse

CHAIN = parse("""g (float[N,2] x, int32[2] k) => (float[N,2] y, int32[2] j) {
    [first] a = Neg(x)
    b = local.Custom(a)
    [last] y = Abs(b)
    j = Neg(k)
}""")
IMAGE = parse("g (float[N,3,H,W] x) => (y) { y = Relu(x) }")
X = np.array([[1, -2]], np.float32)


def names(ports):
    return [port.name for port in ports]


def test_what_a_cut_removes_need_not_be_supported(tmp_path):
    graph = load(CHAIN, tmp_path, outputs=["a"])
    assert (names(graph.inputs), names(graph.outputs)) == (["x"], ["a"])
    assert interpret(CHAIN, [X], tmp_path, inputs=["b"], outputs=["y"], input_shapes={"b": (1, 2)})[0].tolist() == [
        [1, 2]
    ]


def test_a_cut_sets_the_order(tmp_path):
    graph = load(CHAIN, tmp_path, inputs=["k", "x"], outputs=["j", "a", "x"])
    assert (names(graph.inputs), names(graph.outputs)) == (["k", "x"], ["j", "a", "x"])


def test_a_cut_may_feed_one_output_of_a_layer(tmp_path):
    model = parse("g (float[2] x) => (y) { a, b = Split <num_outputs = 2> (x) y = Sub(a, b) }")
    assert interpret(model, [X[0], np.float32([10])], tmp_path, inputs=["x", "b"])[0].tolist() == [-9]


def test_an_unread_input_stays_in_the_interface(tmp_path):
    assert names(load(parse("g (float unread, float x) => (y) { y = Neg(x) }"), tmp_path).inputs) == ["unread", "x"]


def test_layers_and_tensors_keep_their_names_in_any_order(tmp_path):
    graph = load(parse("g (float x) => (y) { [second] y = Exp(t) [first] t = Neg(x) }"), tmp_path)
    assert [(node.name, node.output.name) for node in graph.nodes[:2]] == [("first", "t"), ("second", "y")]


def test_a_constant_takes_the_type_and_shape_of_its_input(tmp_path):
    (j,) = interpret(CHAIN, [], tmp_path, constants={"k": 3}, outputs=["j"])
    np.testing.assert_array_equal(j, np.int32([-3, -3]), strict=True)


def test_an_unknown_batch_is_one_with_a_note(tmp_path, caplog):
    assert load(CHAIN, tmp_path, outputs=["a"]).inputs[0].shape == (1, 2)
    assert "no fixed batch size" in caplog.text


def test_a_given_shape_reaches_the_outputs(tmp_path):
    assert load(IMAGE, tmp_path, input_shapes={"x": [2, 3, 8, 9]}).outputs[0].shape == (2, 3, 8, 9)


@pytest.mark.parametrize(
    ("model", "boundary", "message"),
    [
        (IMAGE, {}, "the shape of an input of model.onnx is not fixed"),
        (IMAGE, {"input_shapes": {"x": [3, 8, 8]}}, "cannot become 3x8x8"),
        (IMAGE, {"input_shapes": {"x": [1, 3, -1, 8]}}, "not a list of sizes"),
        (IMAGE, {"input_shapes": {"xx": [1]}}, "unknown input 'xx'\nhint: did you mean 'x'"),
        (CHAIN, {"outputs": ["yy"]}, "unknown tensor 'yy'"),
        (CHAIN, {"outputs": []}, "has no outputs"),
        (CHAIN, {"inputs": ["x", "x"]}, "name a tensor twice"),
        (CHAIN, {"inputs": ["x"]}, "also depend on 'k'"),
        (CHAIN, {"constants": {"k": 1.5}}, "does not fit 'k', which is int32"),
        (CHAIN, {"constants": {"k": 2**40}}, "does not fit 'k'"),
        (CHAIN, {"constants": {"k": [1, 2, 3]}}, "has the shape 2, but its value has 3"),
        (CHAIN, {"constants": {"k": "one"}}, "not numeric"),
        (CHAIN, {"constants": {"k": [[1], 2]}}, "differ in length"),
        (parse("g (float x) => (y) { y = Add(x, t) t = Neg(y) }"), {}, "has a cycle"),
        (parse("g (float x) => (y) { y = Add(x, ghost) }"), {}, "nothing defines the tensor 'ghost'"),
    ],
)
def test_a_mistake_is_explained(model, boundary, message, tmp_path):
    with pytest.raises(Error, match=message):
        load(model, tmp_path, **boundary)


def test_every_problem_is_in_one_report(tmp_path):
    model = parse("""g (float[4] x) => (y) {
        scores = Relu(x)
        [find] a = local.Find(scores)
        [decode] c = local.Decode(a)
        [odd] y = Neg <strength = 2> (c)
    }""")
    with pytest.raises(Unsupported) as report:
        load(model, tmp_path)
    assert str(report.value).splitlines() == [
        "model.onnx uses 3 operators that nnc cannot compile",
        "  Find (domain local), node 'find': no kernel is registered for it",
        "  Decode (domain local), node 'decode': no kernel is registered for it",
        "  Neg (opset 18), node 'odd': unsupported attribute 'strength'",
        "hint: define it as a custom operator in a file, and name that with --plugin; "
        "or cut the graph before them with --outputs scores",
    ]


def test_alike_problems_share_a_line(tmp_path):
    model = parse("g (float[4] x) => (y) { a = local.F(x) y = local.F(a) }")
    with pytest.raises(Unsupported, match=r"F \(domain local\), 2 nodes, first 'a'"):
        load(model, tmp_path)


def test_layers_after_a_failure_are_checked_where_the_file_gives_types(tmp_path):
    model = parse("g (float[4] x) => (y) <float[3] a> { a = local.F(x) y = Add(a, x) }")
    with pytest.raises(InvalidModel, match=r"(?s)F \(domain local\).*do not broadcast"):
        load(model, tmp_path)


def test_a_converter_that_trips_is_reported_against_its_layer(tmp_path, monkeypatch):
    monkeypatch.setitem(CONVERTERS, "Relu", {1: lambda x: x.shape[9]})
    with pytest.raises(InvalidModel, match=r"node 'y': its operands or attributes are malformed \(IndexError"):
        load(parse("g (float x) => (y) { y = Relu(x) }"), tmp_path)


def test_a_fraction_is_never_cut_to_fit_an_integer_operand(tmp_path):
    with pytest.raises(InvalidModel, match="floating-point"):
        load(parse("g (int32[2] x) => (y) { y = LeakyRelu <alpha = 0.5> (x) }"), tmp_path)


def baked(shape):
    return parse(
        f"g (float[{shape}] x) => (y) {{ s = Constant <value_ints = [2, 3]> () r = Reshape(x, s) y = Neg(r) }}"
    )


@pytest.mark.parametrize(
    ("declared", "given", "hint"),
    [
        ("1,6", {"x": (1, 8)}, "a size was fixed .* export it again .* or use --input-shape x=1x6"),
        ("N,6", {"x": (4, 6)}, "a size was fixed .* or use --input-shape x=1x6"),
        ("1,W", {"x": (1, 8)}, "if a size was fixed .* give that one with --input-shape"),
        ("N,3", {}, "if a size was fixed .* give that one with --input-shape"),
    ],
)
def test_a_size_that_the_export_fixed_is_named_as_the_cause(declared, given, hint, tmp_path):
    with pytest.raises(InvalidModel, match=rf"does not work with --input-shape x=\dx\d\n  Reshape.*\nhint: {hint}"):
        load(baked(declared), tmp_path, input_shapes=given)


@pytest.mark.parametrize("model", [baked("1,5"), CHAIN, parse("g (float[N,2] x) => (y) { y = Neg(x, x) }")])
def test_a_given_shape_is_not_blamed_for_other_problems(model, tmp_path):
    with pytest.raises(Error, match="1 operator that nnc cannot compile"):
        load(model, tmp_path, input_shapes={"x": (2, 2)})
