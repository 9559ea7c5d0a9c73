"""A package at a new shape of its input computes what its source would, or is refused."""

import json

import numpy as np
import pytest

import nnc
from nnc import ops
from tests.importers.tflite.writer import floats, model_of
from tests.support.graphs import graph_of, noise, random_inputs, tensor
from tests.support.models import DIGITS
from tests.support.nnfw import Refused, Session
from tests.support.onnx_models import parse
from tests.support.packages import MANIFEST, assert_close

WEIGHTS = ", ".join(map(str, noise(2 * 2 * 3 * 3)))
POOL = "kernel_shape = [2, 2], strides = [2, 2]"
SKIP = "kernel_shape = [1, 1], strides = [2, 2]"
HEIGHT = "h = Shape<start = 2, end = 3>(x)"
PAD_BELOW = "pads = Concat<axis = 0>(zero, n) a = Pad(x, pads, , two)"

# The nodes from x[1, 2, 8, 8] to y, and by what the batch, the height and the width may change.
CASES = {
    "explicit pads": ("y = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)", [1, 1, 1]),
    "explicit pads like SAME": ("y = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(x, w)", [1, 2, 2]),
    "SAME": ('y = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(x, w)', [1, 1, 1]),
    "SAME_LOWER": ('y = Conv<strides = [2, 2], auto_pad = "SAME_LOWER">(x, w)', [1, 2, 2]),
    "SAME without pads": (f'y = MaxPool<{POOL}, auto_pad = "SAME_UPPER">(x)', [1, 1, 1]),
    "counted pads": (f'y = AveragePool<{POOL}, auto_pad = "SAME_UPPER", count_include_pad = 1>(x)', [1, 2, 2]),
    "pads that no window meets": (f"y = AveragePool<{POOL}, pads = [0, 0, 1, 1]>(x)", [1, 2, 2]),
    "strided shortcut": (f"a = Conv<pads = [1, 1, 1, 1]>(x, w) b = Add(a, x) y = MaxPool<{SKIP}>(b)", [1, 1, 1]),
    "input as output": ("y = Identity(x)", [1, 0, 0]),
    "ceil mode": (f"a = MaxPool<{POOL}>(x) y = MaxPool<{POOL}, ceil_mode = 1>(a)", [1, 4, 4]),
    "global pool": ("a = Conv(x, w) b = GlobalAveragePool(a) c = Flatten(b) y = Softmax(c)", [1, 1, 1]),
    "pool that covers the image": ("y = AveragePool<kernel_shape = [8, 8]>(x)", [1, 0, 0]),
    "flatten": ("a = Conv(x, w) b = Flatten(a) y = Softmax(b)", [1, 0, 0]),
    "fixed reshape": ("y = Reshape(x, row)", [0, 0, 0]),
    "channels split": ("a, y = Split<axis = 1, num_outputs = 2>(x)", [1, 1, 1]),
    "idle slice": ("a = Slice(x, zero, eight, two) y = Neg(a)", [1, 0, 1]),
    "idle slice of the batch": ("a = Slice(x, zero, two, zero) y = Neg(a)", [0, 1, 1]),
    "idle resize": ("a = Resize<axes = [2]>(x, , , eight) y = Neg(a)", [1, 0, 1]),
    "resize": ("y = Resize(x, , scales)", [1, 0, 0]),
    "size as a number": ("a = Size(x) b = Cast<to = 1>(a) y = Div(x, b)", [0, 0, 0]),
    "crop of a large image": ("a = Slice(x, zero, thousand, two) y = Neg(a)", [1, 0, 1]),
    "crop of a large batch": ("a = Slice(x, zero, thousand, zero) y = Neg(a)", [0, 1, 1]),
    "pad to a multiple": (f"{HEIGHT} n = Mod(h, two) {PAD_BELOW} y = MaxPool<{POOL}>(a)", [1, 2, 1]),
    "pad to a least size": (f"{HEIGHT} d = Sub(eight, h) n = Max(d, zero) {PAD_BELOW} y = Neg(a)", [1, 0, 1]),
    "pad to the width": (
        f"{HEIGHT} v = Shape<start = 3>(x) d = Sub(v, h) n = Max(d, zero) {PAD_BELOW} y = Neg(a)",
        [1, 0, 0],
    ),
    "pad at one height only": (
        f"{HEIGHT} d = Equal(h, thousand) n = Cast<to = 7>(d) {PAD_BELOW} y = Neg(a)",
        [1, 0, 1],
    ),
    "scale at one batch only": (
        "b = Shape<end = 1>(x) d = Equal(b, eight) a = Cast<to = 1>(d) c = Exp(a) e = Neg(x) y = Mul(e, c)",
        [0, 1, 1],
    ),
    "sum over the packaged width": (
        "a = ReduceSum(x, three) b = Cast<to = 1>(eight) y = Div(a, b)",
        [1, 1, 1],
    ),
    "index of the best": ("a = Conv(x, w) y = ArgMax<axis = 1>(a)", [1, 0, 0]),
    "mean of the batch": ("a = ReduceMean(x, zero) y = Sub(x, a)", [0, 1, 1]),
}


def onnx_file(nodes, folder):
    stored = f"""float[2, 2, 3, 3] w = {{{WEIGHTS}}}, float[4] scales = {{1, 1, 2, 2}}, int64[2] row = {{1, -1}},
        int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] eight = {{8}},
        int64[1] thousand = {{1000}}"""
    model = parse(f"g (float[1, 2, 8, 8] x) => (y) <{stored}> {{ {nodes} }}")
    (path := folder / "m.onnx").write_bytes(model.SerializeToString())
    return path


def assert_follows(session, graph):
    for k, x in enumerate(graph.inputs):
        session.resize(k, x.shape)
    arrays = random_inputs(graph)
    assert_close(session.run(arrays), nnc.Interpreter(graph).run(arrays))


@pytest.mark.parametrize("name", CASES)
def test_a_new_shape_is_right_or_refused(nnfw, name, tmp_path):
    nodes, steps = CASES[name]
    source = onnx_file(nodes, tmp_path)
    session = Session(nnfw, nnc.write_package(nnc.load(source), tmp_path / "package"))
    for changes in (2, 0, 0), (0, 1, 0), (0, 2, -2), (0, -1, 3), (0, 0, 3), (1, 4, 8):
        shape = (1 + changes[0], 2, 8 + changes[1], 8 + changes[2])
        if all(change % step == 0 if step else not change for change, step in zip(changes, steps, strict=True)):
            assert_follows(session, nnc.load(source, input_shapes={"x": shape}))
        else:
            session.resize(0, shape)
            with pytest.raises(Refused, match=r"packaged as \[1, 2, 8, 8\].*--input-shape.*axis"):
                session.run([noise(*shape)])


def test_a_size_beyond_those_that_were_proved_is_refused(nnfw, tmp_path):
    """The source pads only an image that is lower than its last stride."""
    skip = 'MaxPool<kernel_shape = [2, 2], strides = [4, 4], auto_pad = "SAME_UPPER">'
    source = onnx_file(f"{HEIGHT} d = Sub(two, h) n = Max(d, zero) {PAD_BELOW} y = {skip}(a)", tmp_path)
    session = Session(nnfw, nnc.write_package(nnc.load(source), tmp_path / "package"))
    assert_follows(session, nnc.load(source, input_shapes={"x": (1, 2, 4, 100)}))
    for height in 1, 2**21:
        session.resize(0, (1, 2, height, 8))
        with pytest.raises(Refused, match=r"only from 4 to \d+ along axis 2"):
            session.call("run")
    with pytest.raises(nnc.Error, match=r"axis 2 of input 'x' can change only from 4 to \d+"):
        nnc.load(tmp_path / "package", input_shapes={"x": (1, 2, 2**21, 8)})


def test_inputs_that_meet_change_together(nnfw, tmp_path):
    model = parse("g (float[2, 5] a, float[2, 5] b, float[3] c) => (y, z) { y = Add(a, b) z = Neg(c) }")
    (source := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    session = Session(nnfw, nnc.write_package(nnc.load(source), tmp_path / "package"))
    assert_follows(session, nnc.load(source, input_shapes={"a": (1, 9), "b": (1, 9), "c": (7,)}))


def test_inputs_that_do_not_meet_are_proved_apart(tmp_path):
    """Nothing would make a run give them equal lengths, and at others the source pads."""
    nodes = "m = Shape(a) n = Shape(b) d = Sub(m, n) e = Abs(d) pads = Concat<axis = 0>(e, e) p = Pad(a, pads)"
    model = parse(f"g (float[5] a, float[5] b) => (y, z) {{ {nodes} y = Neg(p) z = Neg(b) }}")
    (source := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(nnc.Error, match="can change not at all"):
        nnc.load(nnc.write_package(nnc.load(source), tmp_path / "package"), input_shapes={"a": (6,), "b": (9,)})


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_classifier_takes_a_new_batch(nnfw, is_quantized, tmp_path):
    graph = nnc.load(DIGITS / "digits.onnx")
    graph = nnc.quantize(graph, [random_inputs(graph)]).graph if is_quantized else graph
    session, x = Session(nnfw, nnc.write_package(graph, tmp_path)), noise(3, 1, 8, 8)
    singly = np.concatenate([session.run([sample[None]])[0] for sample in x])
    session.resize(0, x.shape)
    assert_close(session.run([x]), [singly])


def test_tflite_keeps_its_way_to_pad(nnfw, tmp_path):
    options = {"padding": 0, "strideH": 2, "strideW": 2, "filterHeight": 2, "filterWidth": 2}
    source = model_of("AVERAGE_POOL_2D", floats(1, 4, 4, 3), **options).save(tmp_path)
    session = Session(nnfw, nnc.write_package(graph := nnc.load(source), tmp_path / "package"))
    assert_follows(session, nnc.load(source, input_shapes={graph.inputs[0].name: (2, 5, 7, 3)}))


def test_nnc_reads_a_package_only_at_those_shapes(tmp_path):
    source = onnx_file(CASES["explicit pads like SAME"][0], tmp_path)
    package = nnc.write_package(nnc.load(source), tmp_path / "first")
    for path in package, nnc.write_package(nnc.load(package), tmp_path / "second"):
        assert nnc.load(path, input_shapes={"x": (3, 2, 10, 8)}).outputs[0].shape == (3, 2, 5, 4)
        with pytest.raises(nnc.Error, match="axis 2 of input 'x' can change only by multiples of 2"):
            nnc.load(path, input_shapes={"x": (1, 2, 9, 8)})


def test_an_early_package_keeps_its_shapes_and_a_foreign_one_follows_its_graph(nnfw, tmp_path):
    path = nnc.write_package(graph_of(ops.Neg(tensor(2))), tmp_path) / MANIFEST
    manifest = json.loads(path.read_text())
    del manifest["nnc"]["input-steps"]
    path.write_text(json.dumps(manifest))
    assert_follows(session := Session(nnfw, tmp_path), graph_of(ops.Neg(tensor(2))))
    with pytest.raises(Refused, match="does not say which shapes"):
        assert_follows(session, graph_of(ops.Neg(tensor(3))))
    with pytest.raises(nnc.Error, match="can change not at all from 2"):
        nnc.load(tmp_path, input_shapes={"x": (3,)})
    del manifest["nnc"]
    path.write_text(json.dumps(manifest))
    assert_follows(Session(nnfw, tmp_path), graph_of(ops.Neg(tensor(3))))
