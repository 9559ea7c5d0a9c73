"""`sizes`, `state`, names in `input_shapes`, and the error for dimensions that are not fixed."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import nnc
from nnc.ir import Size
from nnc.option_types import options_of
from nnc.options import LoadOptions
from tests.support.models import write_onnx
from tests.support.sized_models import CACHE, convnet, decoder, decoder_options, renamed

ROWS = "(float[1, n] x) => (y) { y = Neg(x) }"
SUM = """(float[?, 2] x, TYPE[?, 2] state) => (float[?, 2] y, RESULT[?, 2] stateN) {
  before = Cast<to = 1>(state)  y = Add(x, before)  stateN = Cast<to = CODE>(y)
}"""


@pytest.fixture
def load(tmp_path):
    return lambda text, **options: nnc.load(write_onnx(tmp_path / "m.onnx", text), **options)


def running_sum(type="float", result="float"):
    return SUM.replace("TYPE", type).replace("RESULT", result).replace("CODE", "10" if result == "float16" else "1")


@pytest.mark.parametrize(
    ("given", "extent"),
    [
        (5, 5),
        (np.int64(5), 5),
        ((5, 5), 5),
        ((1, 9), Size("n", 1, 9).extent),
        ([0, 9], Size("n", 0, 9).extent),
        (np.int32([32, 96, 32]), Size("n", 32, 96, 32).extent),
        ((3, 20, 8), Size("n", 3, 19, 8).extent),
        ("32..96:32", Size("n", 32, 96, 32).extent),
    ],
)
def test_every_form_of_a_size(load, given, extent):
    assert load(ROWS, sizes={"n": given}).outputs[0].shape == (1, extent)


@pytest.mark.parametrize(
    "given", [-1, 2.5, True, None, (3,), (1, 2, 3, 4), (9, 1), (1, 9, 0), (1, 2**31), (1, "9"), "1-9", "1..", ""]
)
def test_a_bad_size_is_refused_with_the_forms(load, given):
    with pytest.raises(nnc.Error, match=r"the size 'n' cannot be .*\nhint: give a number, \(least, most\)"):
        load(ROWS, sizes={"n": given})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": {"N": 3}}, "unknown size 'N'\nhint: did you mean 'n'"),
        ({"sizes": [("n", 3)]}, "must be a dict"),
        ({"sizes": {"n": "n + 1"}}, "defined by itself"),
        ({"sizes": {"n": "a + b", "a": 1}}, "dimension 'b', of 'x'"),
        ({"sizes": {"n": "a + b", "a": (1, 2), "b": (1, 2)}}, "a run could not know it"),
        ({"sizes": {"n": "a - 2", "a": (1, 5)}}, "can be -1"),
        ({"sizes": {"n": 3, "y": (0, 9)}}, "'y' bounds nothing"),
        ({"sizes": {"n": 3, "y": 4}}, "'y' is a tensor"),
        ({"input_shapes": {"x": (1, "ma", "_length")}}, "put commas between"),
        ({"input_shapes": {"x": (1, "m")}}, "dimension 'm', of 'x'"),
        ({"sizes": {"n": 3}, "last_position": ["Y"]}, "unknown output 'Y'\nhint: did you mean 'y'"),
    ],
)
def test_a_mistake_is_explained(load, options, message):
    with pytest.raises(nnc.Error, match=message):
        load(ROWS, **options)


@pytest.mark.parametrize("own_name", ["past + seq", "seq+past"])
def test_a_dimension_that_is_named_as_a_sum_needs_no_entry(tmp_path, own_name):
    path = renamed(decoder(tmp_path), total=own_name)
    graph = nnc.load(path, sizes={"batch": 1, "seq": (1, 4), "past": (0, 9)}, state=CACHE)
    assert graph.inputs[1].shape == (1, Size("past", 0, 9).extent + Size("seq", 1, 4).extent)


def test_input_shapes_name_axes(load):
    graph = load(ROWS, input_shapes={"x": ("rows", "columns")}, sizes={"rows": (1, 3), "columns": 7})
    assert graph.inputs[0].shape == (Size("rows", 1, 3).extent, 7)


def test_a_lone_batch_is_one_wherever_its_name_stands(load, caplog):
    text = "(float[batch, n] x, float[1, batch, 1] h) => (y) { y = Add(x, h) }"
    assert [x.shape for x in load(text, sizes={"n": 4}).inputs] == [(1, 4), (1, 1, 1)]
    assert "no fixed batch size" in caplog.text


def test_a_length_is_not_taken_for_a_batch(load):
    with pytest.raises(nnc.Error, match="dimension 'n', of 'positions', 'x'"):
        load("(float[n] positions, float[1, n] x) => (y) { y = Add(x, positions) }")


def test_a_tensors_name_bounds_a_length_that_the_data_decides(load):
    text = "(int64 end) => (y) { a = Constant<value_int = 0>()  b = Constant<value_int = 1>()  y = Range(a, end, b) }"
    with pytest.raises(nnc.Error, match=r"--size y=LEAST\.\.MOST"):
        load(text)
    run = nnc.Interpreter(load(text, sizes={"y": (0, 5)})).run
    assert run([np.int64(3)])[0].tolist() == [0, 1, 2]
    with pytest.raises(nnc.Error, match="leave its bounds"):
        run([np.int64(6)])


def options_in_hint(error):
    words, declared = shlex.split(error.hint.splitlines()[1]), options_of(LoadOptions)
    flags = {"input_shapes": "--input-shape", "sizes": "--size", "state": "--state"}
    given = {name: [b for a, b in zip(words[::2], words[1::2], strict=True) if a == flags[name]] for name in flags}
    return {name: declared[name].syntax.read(texts, Path()) for name, texts in given.items()}


@pytest.mark.parametrize("total", ["total", "past + 1", "past + seq"])
def test_the_flags_in_the_error_load_a_language_model(tmp_path, total):
    path = renamed(decoder(tmp_path), total=total)
    with pytest.raises(nnc.Error, match="dimension 'seq', of 'ids'") as caught:
        nnc.load(path)
    options = options_in_hint(caught.value)
    assert options["state"] == CACHE
    graph = nnc.load(path, **options)
    assert [x.name for x in graph.inputs] == ["ids", "mask"] and [size.name for size in graph.sizes] == ["seq", "past"]


def test_the_flags_in_the_error_name_axes_that_have_no_name(tmp_path):
    path = renamed(convnet(tmp_path), batch="", height="?", width="?")
    with pytest.raises(nnc.Error, match=r"the axes without a name in \?x3x\?x\?, of 'image'") as caught:
        nnc.load(path)
    assert [size.name for size in nnc.load(path, **options_in_hint(caught.value)).sizes] == ["height", "width"]


@pytest.mark.parametrize(("name", "length"), [("2*s0", 6), ("s0 - 1", 0), ("p + q", 3), ("-n", 3), ("a=b, 'c'", 3)])
def test_the_flags_in_the_error_settle_a_dimension_of_any_name(tmp_path, name, length):
    path = renamed(write_onnx(tmp_path / "m.onnx", ROWS), n=name)
    with pytest.raises(nnc.Error, match="is not fixed") as caught:
        nnc.load(path)
    run = nnc.Interpreter(nnc.load(path, **options_in_hint(caught.value))).run
    assert run([np.ones((1, length))])[0].tolist() == [[-1] * length]


def test_the_flags_in_the_error_know_sliding_caches_and_an_encoders(tmp_path):
    text = """(float[1, seq] x, float[1, total] mask, float[1, past_sliding] a, float[1, past] b, float[1, encoder] c)
        => (y, d, e, f) { d = Concat<axis = 1>(a, x)  e = Concat<axis = 1>(b, x)  f = Neg(c)  y = Sum(d, e, mask) }"""
    layers = {"ad": "0.decoder", "be": "1.decoder", "cf": "0.encoder"}
    for (before, after), layer in layers.items():
        for old, new in (before, f"past_key_values.{layer}.key"), (after, f"present.{layer}.key"):
            text = re.sub(rf"(?<![\w.]){old}\b", f'"{new}"', text)
    path = write_onnx(tmp_path / "m.onnx", text)
    with pytest.raises(nnc.Error, match="is not fixed") as caught:
        nnc.load(path)
    options = options_in_hint(caught.value)
    assert options["state"] == {"past_key_values.*.decoder.key": "present.*.decoder.key"}
    assert {size.name for size in nnc.load(path, **options).sizes} == {"seq", "past", "encoder"}


def test_the_error_also_lists_unsupported_operators(load):
    with pytest.raises(nnc.Error, match=r"(?s)dimension 'n'.*Decode \(domain com.example\).*--size n=1\.\.512"):
        load("(float[1, n] x) => (y) { a = Neg(x)  y = com.example.Decode(a) }")


def test_a_model_that_fails_at_some_sizes_names_them(load):
    text = "(float[1, n] x, float[1, m] z) => (y) { y = Add(x, z) }"
    with pytest.raises(nnc.Error, match="do not broadcast when m is 2 and n is 3"):
        load(text, sizes={"n": (2, 5), "m": (2, 6)})


@pytest.mark.parametrize("type", ["float", "float16"])
def test_state_leaves_the_interface_and_starts_as_zeros(load, type):
    graph = load(running_sum(type, type), state={"state": "stateN"})
    assert [port.name for port in (*graph.inputs, *graph.outputs)] == ["x", "y"]
    engine, x = nnc.Interpreter(graph), [np.float32([[1, 2]])]
    assert [engine.run(x)[0].tolist() for _ in range(3)] == [[[1, 2]], [[2, 4]], [[3, 6]]]
    engine.reset()
    assert engine.run(x)[0].tolist() == [[1, 2]]


def test_recurrent_state_has_its_batch_on_the_second_axis(load):
    text = "(float[?, ?] x, float[2, ?, 4] h) => (y, hn) { level = ReduceMean(x)  hn = Add(h, level)  y = Neg(hn) }"
    with pytest.raises(nnc.Error, match=r"--input-shape h=2,batch,4 .* --state h=hn"):
        load(text)
    assert load(text, state={"h": "hn"}, input_shapes={"x": (1, 9)}).state[0].start.shape == (2, 1, 4)


def test_a_tied_output_stays_if_it_is_asked_for(load):
    graph = load(running_sum(), state={"state": "stateN"}, inputs=["x"], outputs=["stateN"])
    engine = nnc.Interpreter(graph)
    assert [engine.run([np.float32([[1, 2]])])[0].tolist() for _ in range(2)] == [[[1, 2]], [[2, 4]]]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"stat": "stateN"}, "matches no input\nhint: did you mean 'state'"),
        ({"state": "stateM"}, "which is no output\nhint: did you mean 'stateN'"),
        ({"stateN": "state"}, "--state state=stateN"),
        ({"s*": "stateN"}, "one \\* on each side"),
        ({"state": "y", "s*": "s*N"}, "both to 'y' and to 'stateN'"),
        ({"state": "stateN", "x": "y"}, "no outputs but its state"),
        (["state"], "must be a dict"),
    ],
)
def test_a_bad_tie_is_explained(load, state, message):
    with pytest.raises(nnc.Error, match=message):
        load(running_sum(), state=state)


def test_state_keeps_its_type_and_its_fixed_extents(load, tmp_path):
    with pytest.raises(nnc.Error, match="their types differ"):
        load(running_sum("float16", "float"), state={"state": "stateN"})
    with pytest.raises(nnc.Error, match="axis 1 differs\nhint: if it is a cache"):
        nnc.load(decoder(tmp_path), **decoder_options(seq=1, past=4))


def test_a_size_that_state_can_never_change_gets_a_warning(tmp_path, caplog):
    options = decoder_options()
    nnc.load(decoder(tmp_path), state=CACHE, sizes=options["sizes"] | {"batch": (1, 4)})
    assert "the state starts with batch=1 and keeps that" in caplog.text


@pytest.mark.parametrize("last_position", [[], ["logits"]])
def test_a_cache_grows_as_if_the_caller_passed_it_on(tmp_path, last_position):
    path, options = decoder(tmp_path), decoder_options(past=(0, 5))
    tied = nnc.Interpreter(nnc.load(path, **options, last_position=last_position))
    plain, cache = nnc.Interpreter(nnc.load(path, sizes=options["sizes"])), [np.zeros((1, 0, 8), np.float32)] * 2
    for count in 4, 1, 2:
        inputs = [np.arange(count)[None] + count, np.ones((1, cache[0].shape[1] + count), int)]
        logits, *cache = plain.run([*inputs, *cache])
        np.testing.assert_array_equal(tied.run(inputs)[0], logits[:, -1:] if last_position else logits)
    with pytest.raises(nnc.Error, match="past is 7, but must be 0 to 5"):
        tied.run([np.ones((1, 1), int), np.ones((1, 8), int)])


def test_the_sources_hash_knows_the_bounds(load):
    assert len({load(ROWS, sizes={"n": n}).source_hash for n in [4, (1, 4), (1, 8), (1, 7, 2)]}) == 4
