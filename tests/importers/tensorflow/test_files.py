"""GraphDefs, SavedModels and Keras files: their ports, branches, variables and faults."""

import shutil
from zipfile import ZipFile

import numpy as np
import pytest

import nnc
from tests.support.corpus import Recording
from tests.support.damage import load_damaged

pytestmark = pytest.mark.slow

X = np.float32([[1, -2, 3]])


def run(path, *arrays, **options):
    return nnc.Interpreter(nnc.load(path, **options)).run(arrays or [X])


def names(ports):
    return [port.name for port in ports]


@pytest.fixture
def frozen(tf, tmp_path):
    """Saves the graph that `build(x)` makes."""

    def save(build, functional_control_flow=True):
        if not functional_control_flow:
            tf.compat.v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                build(tf.compat.v1.placeholder(tf.float32, [None, 3], "x"))
        finally:
            tf.compat.v1.enable_control_flow_v2()
        (tmp_path / "graph").write_bytes(graph.as_graph_def().SerializeToString())
        (tmp_path / "text").write_text(f"# Saved by hand.\n{graph.as_graph_def()}", "utf-8-sig", newline="\r\n")
        return tmp_path / "graph"

    return save


def test_ports_are_found_in_binary_and_text(tf, frozen):
    path = frozen(lambda x: (tf.compat.v1.placeholder(tf.string, name="unused"), tf.nn.relu(x, "y")))
    for file in path, path.with_name("text"):
        graph = nnc.load(file)
        assert (names(graph.inputs), names(graph.outputs)) == (["x"], ["y"])
        assert run(file)[0].tolist() == [[1, 0, 3]]


def test_an_empty_shape_is_unknown_only_in_an_early_graph(tf, tmp_path):
    def write(version, **shapes):
        typed = 'op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }'
        product = 'name: "y" op: "Mul" attr { key: "T" value { type: DT_FLOAT } }'
        (tmp_path / "graph").write_text(
            "".join(
                f'node {{ name: "{name}" {typed} attr {{ key: "shape" value {{ shape {{ {dims} }} }} }} }}'
                for name, dims in shapes.items()
            )
            + f'node {{ {product} input: "x" input: "{[*shapes][-1]}" }}'
            + f"versions {{ producer: {version} }}"
        )
        return tmp_path / "graph"

    for version in 0, 21:
        assert run(write(version, x=""), input_shapes={"x": X.shape})[0].tolist() == [[1, 4, 9]]
    assert nnc.load(write(22, x="")).inputs[0].shape == ()
    assert [port.shape for port in nnc.load(write(0, x="dim { size: 3 }", rate="")).inputs] == [(3,), ()]


def test_what_a_traced_function_computes_in_vain_is_no_output(tf, tmp_path):
    function = tf.function(lambda x: (tf.square(x), -x, x + 1)[1:], autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec(X.shape)).graph
    (tmp_path / "graph").write_bytes(graph.as_graph_def().SerializeToString())
    assert [y.tolist() for y in run(tmp_path / "graph")] == [[[-1, 2, -3]], [[2, -1, 4]]]


def test_an_identity_is_no_sign_of_an_output_in_other_graphs(tf, frozen):
    with pytest.raises(nnc.Error, match="--outputs from Identity,a"):
        nnc.load(frozen(lambda x: (tf.identity(-x), tf.square(x, "a"))))


def test_ambiguous_outputs_are_listed(tf, frozen):
    path = frozen(lambda x: (tf.negative(x, "a"), tf.split(x, 3, 1, name="parts")))
    with pytest.raises(nnc.Error, match="--outputs from a,parts,parts:1,parts:2"):
        nnc.load(path)
    got = run(path, inputs=["x:0"], outputs=["parts:2", "a:0"], input_shapes={"x": [1, 3]})
    assert [array.tolist() for array in got] == [[[3]], [[-1, 2, -3]]]


@pytest.mark.parametrize("functional", [False, True])
def test_only_the_taken_branch_is_imported(functional, tf, frozen):
    def build(x):
        training = tf.compat.v1.placeholder_with_default(False, [], "training")
        noisy = tf.cond(training, lambda: x + tf.random.shuffle(x), lambda: x * 2)
        tf.add(noisy, tf.cond(training, lambda: tf.constant(1.0), lambda: tf.constant(5.0)), "y")

    path = frozen(build, functional)
    assert run(path)[0].tolist() == [[7, 1, 11]]
    with pytest.raises(nnc.Error, match=r"RandomShuffle.*random"):
        nnc.load(path, constants={"training": True})
    with pytest.raises(nnc.Error, match=r"RandomShuffle.*random"):
        nnc.load(path, inputs=["x", "training"])


def test_case_falls_back_on_its_last_branch(tf, frozen):
    path = frozen(
        lambda x: tf.abs(
            tf.switch_case(tf.compat.v1.placeholder(tf.int32, [], "k"), [lambda: x, lambda: x * 2, lambda: x * 3]), "y"
        )
    )
    assert [run(path, constants={"k": k})[0][0, 0] for k in (0, 1, 2, 9, -1)] == [1, 2, 3, 3, 3]


def test_a_graph_that_is_not_frozen_is_explained(tf, frozen):
    with pytest.raises(nnc.Error, match="freeze the graph"):
        nnc.load(frozen(lambda x: tf.add(x, tf.compat.v1.Variable(X), "y")), outputs=["y"])


def test_an_unknown_attribute_is_refused(tf, frozen):
    text = frozen(lambda x: tf.nn.relu(x, "y")).with_name("text")
    text.write_bytes(text.read_bytes().replace(b'op: "Relu"', b'op: "Relu" attr { key: "cap" value { f: 6 } }'))
    with pytest.raises(nnc.Error, match="unsupported attribute 'cap'"):
        nnc.load(text)


@pytest.fixture(scope="module")
def saved_model(tf, tmp_path_factory):
    module = tf.Module()
    module.scale, module.calls = tf.Variable([2.0, 3.0, 4.0]), tf.Variable(0.0)
    inner = tf.function(lambda x: x * module.scale, autograph=False)

    def count(x):
        module.calls.assign_add(1)
        return {"y": x}

    def count_in_branch(x):
        tf.cond(tf.constant(True), lambda: module.calls.assign_add(1), lambda: tf.constant(0.0))
        return {"y": x + module.calls}

    bodies = {
        "serving_default": lambda x: {"output_10": inner(x), "output_2": inner(inner(x))},
        "negate": lambda x: {"x": -x},
        "count": count,
        "count_in_branch": count_in_branch,
    }
    spec, folder = tf.TensorSpec([None, 3], name="x"), tmp_path_factory.mktemp("saved")
    signatures = {name: tf.function(body, autograph=False).get_concrete_function(spec) for name, body in bodies.items()}
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def test_signatures_name_the_ports(saved_model):
    graph = nnc.load(saved_model / "saved_model.pb")
    assert (names(graph.inputs), names(graph.outputs)) == (["x"], ["output_2", "output_10"])
    assert [array.tolist() for array in run(saved_model)] == [[[4, -18, 48]], [[2, -6, 12]]]
    assert run(saved_model, signature="negate")[0].tolist() == [[-1, 2, -3]]
    with pytest.raises(nnc.Error, match="did you mean 'negate'"):
        nnc.load(saved_model, signature="negat")


def test_only_state_that_a_signature_reads_is_kept(saved_model):
    assert not nnc.load(saved_model, signature="count").state
    counter = nnc.Interpreter(nnc.load(saved_model, signature="count_in_branch"))
    assert [counter.run([X])[0][0, 0] for _ in range(3)] == [2, 3, 4]


@pytest.mark.parametrize("file", ["variables/variables.index", "variables/variables.data-00000-of-00001"])
def test_a_damaged_checkpoint_is_explained(file, saved_model, tmp_path):
    copy = shutil.copytree(saved_model, tmp_path / "copy")
    (copy / file).write_bytes(b"\0" * 8)
    with pytest.raises(nnc.Error, match="weights cannot be read"):
        nnc.load(copy)


def test_a_session_saved_model_with_partitioned_variables(tf, tmp_path):
    v1, weights = tf.compat.v1, np.arange(6, dtype=np.float32).reshape(3, 2)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 3])
        w = v1.get_variable(
            "w", (3, 2), initializer=weights, partitioner=v1.fixed_size_partitioner(2), use_resource=False
        )
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"in": x}, {"out": tf.matmul(x, w)})
    assert run(tmp_path / "model")[0].tolist() == (X @ weights).tolist()


def two_headed(keras):
    layers = keras.layers
    image, tokens = keras.Input((8, 8, 3), name="image"), keras.Input((5,), dtype="int32", name="a_tokens")
    x = layers.BatchNormalization(moving_mean_initializer="uniform")(
        layers.SeparableConv2D(4, 3, dilation_rate=2)(image)
    )
    x = layers.Conv2DTranspose(2, 3, 2, activation="gelu")(layers.UpSampling2D()(layers.Dropout(0.5)(x)))
    words = layers.LayerNormalization()(layers.Embedding(7, 4)(tokens))
    words = layers.LSTM(3, unroll=True, name="b")(layers.MultiHeadAttention(2, 3)(words, words))
    return keras.Model([image, tokens], [layers.GlobalAveragePooling2D(name="z")(x), words])


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_keras_keeps_its_order_and_names(suffix, keras, tmp_path):
    model = two_headed(keras)
    model.save(tmp_path / f"model{suffix}")
    graph = nnc.load((tmp_path / f"model{suffix}").rename(tmp_path / "download"))
    assert (names(graph.inputs), names(graph.outputs)) == (["image", "a_tokens"], ["z", "b"])
    arrays = [np.random.default_rng(0).random((1, 8, 8, 3), np.float32), np.int32([[6, 0, 3, 3, 1]])]
    for got, expected in zip(nnc.Interpreter(graph).run(arrays), model(arrays), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_keras_sequential_and_its_export(keras, tmp_path):
    normalization = keras.layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])
    model = keras.Sequential([keras.Input((3,)), normalization, keras.layers.Dense(2, "softmax")])
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "exported")
    for name in "model.keras", "exported":
        np.testing.assert_allclose(run(tmp_path / name)[0], model(X), atol=1e-6)

    model.save_weights(tmp_path / "only.weights.h5")
    (tmp_path / "short").write_bytes((tmp_path / "model.keras").read_bytes()[:999])
    for name in "only.weights.h5", "short":
        with pytest.raises(nnc.Error, match="Keras cannot load"):
            nnc.load(tmp_path / name)


def test_keras_allocates_no_weights_that_the_file_cannot_hold(keras, tmp_path):
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(77)]).save(tmp_path / "model.keras")
    with ZipFile(tmp_path / "model.keras") as sound, ZipFile(tmp_path / "huge.keras", "w") as huge:
        for name in sound.namelist():
            huge.writestr(name, sound.read(name).replace(b'"units": 77', b'"units": 500000000'))
    with pytest.raises(nnc.Error, match="5,722 MiB of constants"):
        nnc.load(tmp_path / "huge.keras")


def test_damage_never_escapes_as_a_raw_exception(tf, tmp_path):
    case = Recording("pitfalls/tf_nchw_graph")
    load_damaged(case.model.read_bytes(), tmp_path / "m", 300, format="tensorflow", outputs=case.description["outputs"])


def test_a_damaged_saved_model_never_escapes_as_a_raw_exception(saved_model, tmp_path):
    file = shutil.copytree(saved_model, tmp_path / "copy") / "saved_model.pb"
    load_damaged(file.read_bytes(), file, 300, format="tensorflow")
