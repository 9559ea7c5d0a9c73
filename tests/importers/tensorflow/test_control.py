"""Branches, loops and variables as TensorFlow writes them, in its own files and converted to TFLite."""

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.ir import all_nodes
from nnc.ops.control import If, Loop

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).standard_normal((4, 3)).astype(np.float32)


def collect(tf, x, **options):
    def step(i, total, rows):
        total = tf.tanh(total + x[i] + tf.reduce_sum(x[:, i % 3]))
        return i + 1, total, rows.write(i, total)

    empty = tf.TensorArray(tf.float32, **{"size": 4, **options})
    return tf.while_loop(lambda i, *_: i < 4, step, [0, tf.zeros([3]), empty])[2].stack()


def backwards(tf, x):
    given = tf.TensorArray(tf.float32, 4).unstack(x)
    start = tf.TensorArray(tf.float32, 4).write(0, -x[0])
    return tf.while_loop(lambda i, _: i > 0, lambda i, a: (i - 1, a.write(i, given.read(i) * 2)), [3, start])[1].stack()


def nested(tf, x):
    def outer(i, v):
        inner = tf.while_loop(lambda w: tf.reduce_sum(tf.abs(w)) < 50, lambda w: [w * 2], [v])[0]
        return i + 1, tf.cond(inner[0, 0] > 0, lambda: inner / 9 - x, lambda: -inner / 7)

    return tf.while_loop(lambda i, _: i < 3, outer, [0, x])[1]


def until_large(tf, x):
    def step(i, v, rows):
        return i + 1, v * 2, rows.write(i, v)

    start = [0, x[0], tf.TensorArray(tf.float32, 4, element_shape=[3])]
    return tf.while_loop(lambda i, v, _: (i < 4) & (tf.reduce_max(v) < 0.4), step, start)[2].stack()


def branches(tf, x):
    inner = lambda: tf.cond(x[1, 0] > 0, lambda: tf.ones([4, 3]), lambda: x + 1)  # noqa: E731
    a, b = tf.cond(x[0, 0] > 0, lambda: (inner(), x * 2), lambda: (tf.zeros([4, 3]), -x))
    return tf.cond(x[0, 0] > 0, lambda: a + b, lambda: a - b)


PROGRAMS = {
    "collect": (collect, Loop),
    "grow": (lambda tf, x: collect(tf, x, size=0, dynamic_size=True), None),
    "backwards": (backwards, Loop),
    "nested": (nested, Loop),
    "until_large": (until_large, Loop),
    "scan": (lambda tf, x: tf.scan(lambda a, b: a * 0.5 + b, x), Loop),
    "branches": (branches, If),
    "case": (lambda tf, x: tf.switch_case(tf.cast(x[0, 0] * 9, tf.int32), [lambda: x, lambda: -x, lambda: x * x]), If),
}


def assert_matches(graph, calls, expected, folder=None):
    """Over consecutive calls: as imported, after the passes and, with a folder, compiled."""
    engines = [nnc.Interpreter(graph), nnc.Interpreter(Pipeline.of().run_passes(graph))]
    for engine in engines + ([nnc.compile(graph, folder / "out").session()] if folder else []):
        for x, want in zip(calls, expected, strict=True):
            np.testing.assert_allclose(engine.run([x])[0], np.asarray(want), 1e-5, 1e-5, strict=True)


def to_tflite(tf, saved_model):
    path = saved_model.with_suffix(".tflite")
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(saved_model)).convert())
    return path


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_graphs_match_tensorflow(name, functional, tf, tmp_path):
    program, kind = PROGRAMS[name]
    (tf.compat.v1.enable_control_flow_v2 if functional else tf.compat.v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as source:
            tf.identity(program(tf, tf.compat.v1.placeholder(tf.float32, X.shape, "x")), "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    (tmp_path / "graph.pb").write_bytes(source.as_graph_def().SerializeToString())
    graph, calls = nnc.load(tmp_path / "graph.pb", outputs=["y"]), [X, -X, X * 5, np.abs(X) / 9, -np.abs(X)]
    with tf.compat.v1.Session(graph=source) as session:
        assert_matches(graph, calls, [session.run("y:0", {"x:0": x}) for x in calls])
    assert kind is None or any(isinstance(node.op, kind) for node in graph.nodes)


def test_variables_change_inside_branches_and_loops(tf, tmp_path):
    module = tf.Module()
    module.total, module.count, module.gain = tf.Variable(X[0]), tf.Variable(5.0), tf.Variable(X[1])

    def add_row(i):
        module.total.assign(module.total * 0.5 + module.gain * module.count)
        return [i + 1]

    @tf.function(input_signature=[tf.TensorSpec(X.shape, name="x")], autograph=False)
    def step(x):
        before = module.total + x
        tf.cond(x[0, 0] > 0, lambda: module.count.assign_add(1), lambda: module.count.assign_sub(0.25))
        tf.while_loop(lambda i: i < 3, add_row, [0])
        return before * module.total

    tf.saved_model.save(module, str(tmp_path / "saved"), step)
    calls = [X, -X, X, X]
    expected = [step(x) for x in calls]
    for path in tmp_path / "saved", to_tflite(tf, tmp_path / "saved"):
        graph = nnc.load(path)
        assert len(graph.state) == 2
        assert_matches(graph, calls, expected, tmp_path)
    report = nnc.verify(graph)
    assert report.passed and len(report.comparisons) == 2


def test_variables_change_in_part(tf, tmp_path):
    module = tf.Module()
    module.queue, module.ring, module.count = tf.Variable(X), tf.Variable(-X), tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec(X.shape, name="x")], autograph=False)
    def step(x):
        module.queue[:-1].assign(module.queue[1:])
        module.queue[-1, ::-1].assign(x[0])
        module.ring[:, module.count % 3].assign(x[:, 1])
        module.ring.scatter_nd_update([[module.count % 4]], x[2:3])
        module.ring.scatter_nd_add([[0, 1], [0, 1]], x[3, :2])
        module.count.assign_add(1)
        return tf.stack([module.queue, module.ring])

    tf.saved_model.save(module, str(tmp_path / "saved"), step)
    calls = [X * k for k in range(1, 7)]
    assert_matches(nnc.load(tmp_path / "saved"), calls, [step(x) for x in calls], tmp_path)


def recurrent_model(keras, name, steps):
    layers = keras.layers
    stacks = {
        "stacked": lambda: [layers.LSTM(5, return_sequences=True), layers.GRU(4)],
        "bidirectional": lambda: [
            layers.Bidirectional(layers.GRU(4, return_sequences=True, reset_after=False)),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
        ],
        "stateful": lambda: [layers.LSTM(4, stateful=True, return_sequences=True), layers.GRU(3, stateful=True)],
        "masked": lambda: [
            layers.Masking(),
            layers.GRU(4, return_sequences=True),
            layers.Bidirectional(layers.LSTM(3)),
        ],
    }
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(batch_shape=(2, steps, 3)), *stacks[name]()])


def in_every_format(tf, model, folder):
    folder.mkdir(exist_ok=True)
    model.save(folder / "model.keras")
    model.export(folder / "saved", verbose=False, input_signature=[tf.TensorSpec(model.inputs[0].shape)])
    return folder / "model.keras", folder / "saved", to_tflite(tf, folder / "saved")


@pytest.mark.parametrize("name", ["stacked", "bidirectional", "stateful", "masked"])
def test_recurrent_layers_match_keras(name, tf, keras, tmp_path):
    model = recurrent_model(keras, name, 6)
    paths = in_every_format(tf, model, tmp_path)
    calls = np.random.default_rng(1).standard_normal((3, 2, 6, 3)).astype(np.float32)
    calls[:, 0, 4:] = calls[:, 1, 2] = 0
    expected = [model(x) for x in calls]
    for path in paths:
        graph = nnc.load(path)
        assert sum(isinstance(node.op, Loop) for node in all_nodes(graph)) >= 2
        assert_matches(graph, calls, expected, tmp_path if path.suffix == ".tflite" else None)


def test_code_does_not_grow_with_the_steps(tf, keras, tmp_path):
    def statements(path):
        source = nnc.compile(nnc.load(path), tmp_path / "out", emit="source").path / "model_network.cpp"
        return source.read_text().count("(frame, ")

    short, long = (in_every_format(tf, recurrent_model(keras, "stacked", n), tmp_path / str(n)) for n in (10, 1000))
    assert list(map(statements, long)) == list(map(statements, short))
    for path in long:
        loops = [action for action in Pipeline.of().lower(nnc.load(path)).actions if getattr(action, "blocks", None)]
        assert max(tensor.type.size for loop in loops for tensor in loop.blocks[0].tensors) < 1000
