"""TensorFlow and Keras as references: they run the part that the graph holds, and show a fault of the import."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.samples import varied_inputs
from nnc.sensitivity import interpret
from nnc.verification.frameworks import Unavailable, open_framework
from tests.support.environment import package

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")]


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def assert_agrees(graph, runs=1):
    arrays, framework = varied_inputs(graph, seed=1), open_framework(graph)
    expected = interpret(graph, [arrays] * runs)[-1]
    for _ in range(2):  # Each time on a fresh instance.
        found = framework.run([arrays] * runs, [output.name for output in graph.outputs])
        for output, array in zip(graph.outputs, expected, strict=True):
            np.testing.assert_allclose(found[output.name], array, atol=1e-5, strict=True)


def frozen(tf, path, build):
    with tf.Graph().as_default() as graph:
        build(tf.compat.v1.placeholder(tf.float32, [2, 4], "x"))
    path.write_bytes(graph.as_graph_def(add_shapes=True).SerializeToString())
    return path


@pytest.fixture(scope="module")
def files(tf, tmp_path_factory):
    """Each has a tanh, in a layer with that in its name."""
    folder = tmp_path_factory.mktemp("models")

    def build(x):
        a = tf.multiply(x, tf.compat.v1.placeholder_with_default(2.0, [], "k"), "a")
        left, right = tf.split(a, 2, 1, name="halves")
        tf.py_function(np.sin, [tf.negative(tf.tanh(tf.subtract(left, right, "b"), "Tanh"), "y")], tf.float32)

    module = tf.Module()
    module.scale, module.total = tf.Variable([2.0, 3.0, 4.0]), tf.Variable([[0.0] * 3])
    bodies = {
        "serving_default": lambda x: {"y": -tf.tanh(x * module.scale)},
        "negate": lambda x: {"x": -x},
        "total": lambda x: {"y": tf.square(module.total.assign_add(x)) + 1},
    }
    spec = tf.TensorSpec([1, 3], name="x")
    signatures = {name: tf.function(body, autograph=False).get_concrete_function(spec) for name, body in bodies.items()}
    tf.saved_model.save(module, str(folder / "saved"), signatures)
    for name in "keras", "tf_keras":
        keras = package(name, name)
        x = keras.Input((2, 3), batch_size=1, name="x")
        steps = keras.layers.SimpleRNN(2, "sigmoid", stateful=True)(x)
        keras.Model(x, keras.layers.Dense(2)(keras.layers.Activation("tanh")(steps))).save(folder / f"{name}.keras")
    frozen(tf, folder / "frozen", build)
    return folder


@pytest.mark.parametrize(
    "boundary",
    [
        {"outputs": ["y"]},
        {"outputs": ["b:0", "x", "halves:1"], "constants": {"k": 3}},
        {"outputs": ["y"], "input_shapes": {"x": (5, 6)}},
        {"outputs": ["y"], "inputs": ["b"], "input_shapes": {"b": (3, 7)}},
        {"outputs": ["y"], "inputs": ["halves:1", "a:0"]},
    ],
)
def test_a_graph_def(files, boundary):
    assert_agrees(nnc.load(files / "frozen", **boundary))


@pytest.mark.parametrize(
    ("options", "runs"),
    [({}, 1), ({"input_shapes": {"x": (4, 3)}}, 1), ({"signature": "negate"}, 1), ({"signature": "total"}, 3)],
)
def test_a_saved_model(files, options, runs):
    assert_agrees(nnc.load(files / "saved", **options), runs)


def test_a_session_saved_model(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, w = v1.placeholder(tf.float32, [1, 3]), v1.get_variable("w", (3, 2), use_resource=False)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"in": x}, {"out": tf.matmul(x, w)})
    assert_agrees(nnc.load(tmp_path / "model"))


@pytest.mark.parametrize("file", ["keras.keras", "tf_keras.keras"])
def test_keras(files, file):
    assert_agrees(nnc.load(files / file), runs=3)
    assert_agrees(nnc.load(files / file, input_shapes={"x": (1, 5, 3)}))


@pytest.mark.parametrize("file", ["saved", "keras.keras", "tf_keras.keras"])
def test_a_cut_inside_a_function(files, file):
    tanh = next(node.name for node in nnc.load(files / file).nodes if node.op is ops.Tanh)
    before = nnc.load(files / file, outputs=[tanh])
    assert_agrees(before, runs=2)
    assert_agrees(nnc.load(files / file, inputs=[tanh], input_shapes={tanh: before.outputs[0].shape}))


@pytest.mark.parametrize("file", ["frozen", "saved", "keras.keras", "tf_keras.keras"])
def test_a_wrong_converter_is_found(files, file, monkeypatch):
    from nnc.importers.tensorflow.operators import CONVERTERS

    monkeypatch.setitem(CONVERTERS, "Tanh", lambda x: ops.Sigmoid(x))
    report = nnc.verify(nnc.load(files / file, outputs=["y"] if file == "frozen" else None))
    assert not report.passed
    assert (report.fault.stage, report.fault.layer.rpartition("/")[2]) == ("import", "Tanh")


def test_a_wrong_trace_is_seen(files, monkeypatch):
    from nnc.importers.tensorflow import keras_file

    def without_weights(model, shapes, trace=keras_file.trace):
        traced = trace(model, shapes)
        return traced._replace(stored={name: lambda read=read: read() * 0 + 1 for name, read in traced.stored.items()})

    assert nnc.verify(nnc.load(files / "tf_keras.keras")).passed
    monkeypatch.setattr(keras_file, "trace", without_weights)
    assert not nnc.verify(nnc.load(files / "tf_keras.keras")).passed


def test_what_the_import_leaves_out_does_not_run(tf, tmp_path):
    def build(x):
        with tf.control_dependencies([tf.io.write_file(str(tmp_path / "written"), "text")]):
            tf.negative(x, "y")

    graph = nnc.load(frozen(tf, tmp_path / "graph", build), outputs=["y"])
    with pytest.raises(Unavailable, match="WriteFile"):
        open_framework(graph).run([varied_inputs(graph, seed=0)], ["y"])
    assert not (tmp_path / "written").exists()
