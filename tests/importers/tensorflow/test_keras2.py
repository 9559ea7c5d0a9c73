"""Files that Keras 2 wrote keep their meaning, and run no code."""

import json
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pytest

import nnc
from tests.support.environment import package

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")]

FORMATS = pytest.mark.parametrize("suffix", [".h5", ".keras"])
X = np.float32([[1, -2, 3]])
HARD_SIGMOID = [[0.7, 0.1, 1.0]]


def run(path, *arrays, **options):
    return nnc.Interpreter(nnc.load(path, **options)).run(arrays or [X])


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def saved(model, path):
    model.save(path)
    return path


def edit(path, change=lambda config: None, **stated):
    """Changes the configuration in place, and what the file states about its writer. None removes that."""
    if path.suffix == ".h5":
        with package("h5py", "h5py").File(path, "r+") as file:
            change(config := json.loads(file.attrs["model_config"]))
            file.attrs["model_config"] = json.dumps(config)
            for group in file, file["model_weights"]:
                for name, value in stated.items():
                    del group.attrs[name]
                    group.attrs.update({name: np.bytes_(value)} if value else {})
        return path
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    change(config := json.loads(parts["config.json"]))
    parts |= {
        "config.json": json.dumps(config),
        "metadata.json": json.dumps(json.loads(parts["metadata.json"]) | stated),
    }
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def last_layer(config):
    return config["config"]["layers"][-1]


def chain(keras, shape, *layers):
    x = given = keras.Input(shape, name="x")
    for layer in layers:
        x = layer(x)
    return keras.Model(given, x)


def gate(keras):
    return chain(keras, (3,), keras.layers.Activation("hard_sigmoid"))


@FORMATS
def test_each_keras_reads_its_own_files(suffix, keras, tf_keras, tmp_path):
    old = saved(gate(tf_keras), tmp_path / f"old{suffix}").rename(tmp_path / "download")
    np.testing.assert_allclose(run(old)[0], HARD_SIGMOID, atol=1e-6)
    np.testing.assert_allclose(run(saved(gate(keras), tmp_path / f"new{suffix}"))[0], X / 6 + 0.5, atol=1e-6)


def test_the_environment_does_not_choose_the_keras(keras, tf_keras, tmp_path, monkeypatch):
    paths = saved(gate(tf_keras), tmp_path / "old.h5"), saved(gate(keras), tmp_path / "new.h5")
    program = "import nnc, sys, numpy\nfor path in sys.argv[1:]:\n"
    program += "  print(nnc.Interpreter(nnc.load(path)).run([numpy.ones((1, 3), 'f')])[0][0, 0])"
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    printed = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, check=True).stdout
    np.testing.assert_allclose(list(map(float, printed.split())), [0.7, 2 / 3], atol=1e-6)


def test_a_saved_model_keeps_its_meaning(tf_keras, tmp_path):
    np.testing.assert_allclose(run(saved(gate(tf_keras), tmp_path / "saved"))[0], HARD_SIGMOID, atol=1e-6)


def images(tf, keras):
    layers = keras.layers
    base = chain(keras, (8, 8, 3), layers.SeparableConv2D(4, 3), layers.BatchNormalization(beta_initializer="uniform"))
    base.compile("adam", lambda expected, got: got)
    image = keras.Input((8, 8, 3))
    x = layers.DepthwiseConv2D(3, padding="same", kernel_regularizer="l2")(base(image / 2 - 1))
    x = tf.nn.relu6(layers.PReLU("uniform")(x) + 3)[:, 1:, :, :3] * keras.activations.swish(x[:, 1:, :, 1:])
    x = layers.Conv2DTranspose(2, 3, 2, kernel_constraint="non_neg")(tf.concat([x, tf.square(x)], -1))
    x = layers.Conv2D(2, 1, activation=layers.LeakyReLU(0.1))(layers.UpSampling2D(interpolation="bilinear")(x))
    return keras.Model(image, [layers.Dense(3, "softmax")(layers.Flatten()(x)), tf.reduce_mean(x, [1, 2])])


def sequences(tf, keras):
    layers = keras.layers
    tokens, features = keras.Input((5,), dtype="int32", name="tokens"), keras.Input((5, 3), name="features")
    words = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Embedding(7, 3, mask_zero=True)(tokens))
    words = layers.LayerNormalization()(layers.MultiHeadAttention(2, 3)(words, words))
    steps = layers.TimeDistributed(layers.Dense(3, bias_initializer="ones"))(layers.Masking()(features))
    outputs = {"b": layers.GRU(2)(words), "a": layers.GlobalAveragePooling1D()(steps)}
    return keras.Model({"tokens": tokens, "features": features}, outputs)


@FORMATS
@pytest.mark.parametrize("build", [images, sequences])
def test_the_usual_layers(build, suffix, tf, tf_keras, tmp_path):
    model = build(tf, tf_keras)
    masked = {"features": noise(1, 5, 3) * np.float32([[1], [1], [1], [0], [0]]), "tokens": np.int32([[6, 3, 1, 0, 0]])}
    inputs = masked if build is sequences else noise(1, 8, 8, 3)
    results = run(saved(model, tmp_path / f"model{suffix}"), *tf.nest.flatten(inputs))
    for got, expected in zip(results, tf.nest.flatten(model(inputs)), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_a_stateful_layer_keeps_its_state(tf_keras, tmp_path):
    model, x = (
        tf_keras.Sequential([tf_keras.layers.LSTM(2, stateful=True, batch_input_shape=(1, 2, 3))]),
        noise(1, 2, 3),
    )
    interpreter = nnc.Interpreter(nnc.load(saved(model, tmp_path / "model.h5")))
    for _ in range(3):
        np.testing.assert_allclose(interpreter.run([x])[0], model(x), atol=1e-6)


@pytest.mark.parametrize("version", ["keras", "tf_keras"])
def test_another_input_shape_reaches_the_layers(version, request, tmp_path):
    keras = request.getfixturevalue(version)
    inner = chain(keras, (4, 4, 1), keras.layers.UpSampling2D(interpolation="bilinear"), keras.layers.Flatten())
    path, x = saved(chain(keras, (4, 4, 1), inner), tmp_path / "model.keras"), noise(1, 8, 6, 1)
    expected = np.reshape(keras.layers.UpSampling2D(interpolation="bilinear")(x), (1, -1))
    (got,) = run(path, x, input_shapes={"x": x.shape})
    np.testing.assert_allclose(got, expected, atol=1e-6, strict=True)
    path = saved(chain(keras, (4, 4, 1), keras.layers.Flatten(), keras.layers.Dense(2)), path)
    with pytest.raises(nnc.Error, match="--input-shape"):
        nnc.load(path, input_shapes={"x": x.shape})


def test_an_early_gru_resets_before_its_product(tf_keras, tmp_path):
    def as_early(config):
        del last_layer(config)["config"]["reset_after"]
        config["config"] = config["config"]["layers"][1:]

    gru = tf_keras.layers.GRU(4, use_bias=False, reset_after=False, input_shape=(5, 3))
    model, x = tf_keras.Sequential([gru]), noise(1, 5, 3)
    path = edit(saved(model, tmp_path / "model.h5"), as_early, keras_version="2.0.8")
    np.testing.assert_allclose(run(path, x)[0], model(x), atol=1e-6)


def test_the_operators_and_activations_of_early_versions(tf_keras, tmp_path):
    def as_early(config):
        node = {"name": "Mul", "op": "Mul", "input": ["x", "y"], "attr": {"T": {"type": "DT_FLOAT"}}}
        _, product, activation = config["config"]["layers"]
        product.update(class_name="TensorFlowOpLayer", config={"name": "a", "node_def": node, "constants": {"1": 2.5}})
        activation["config"]["activation"] = "relu6"

    model = chain(tf_keras, (3,), *(tf_keras.layers.Activation("linear") for _ in range(2)))
    assert run(edit(saved(model, tmp_path / "m.h5"), as_early, keras_version="2.2.4-tf"))[0].tolist() == [[2.5, 0, 6]]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"keras_version": "1.2.2"}, "written by Keras 1.2.2"),
        ({"keras_version": None}, "does not say which Keras"),
        ({"backend": "theano"}, "mirrors kernels"),
    ],
)
def test_a_file_whose_meaning_is_lost_is_refused(stated, message, tf_keras, tmp_path):
    model = chain(tf_keras, (4, 4, 1), tf_keras.layers.Conv2D(1, 2))
    with pytest.raises(nnc.Error, match=message):
        nnc.load(edit(saved(model, tmp_path / "model.h5"), **stated))


TOP_LEFT, CENTERS = [0, 2, 4, 4], [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("version", "traits", "row"),
    [
        pytest.param("2.2.4", "input dtype", TOP_LEFT, id="Keras 2.2"),
        pytest.param("2.3.1", "", TOP_LEFT, id="Keras 2.3"),
        pytest.param("2.2.4-tf", "input dtype", TOP_LEFT, id="TensorFlow 1.14"),
        pytest.param("2.2.4-tf", "input ragged dtype", CENTERS, id="TensorFlow 1.15"),
        pytest.param("2.2.4-tf", "dtype", None, id="a Sequential of either"),
        pytest.param("2.2.4-tf", "input", CENTERS, id="TensorFlow 2.0"),
        pytest.param("2.2.4-tf", "", CENTERS, id="a Sequential of TensorFlow 2.1"),
        pytest.param("2.3.0-tf", "dtype", CENTERS, id="TensorFlow 2.2"),
    ],
)
def test_bilinear_upsampling_is_the_writers(version, traits, row, tf_keras, tmp_path):
    def as_early(config):
        given, conv, _ = layers = config["config"]["layers"]
        if "ragged" not in traits:
            del given["config"]["ragged"]
        if "dtype" in traits:
            conv["config"]["bias_initializer"]["config"]["dtype"] = "float32"
        if "input" not in traits:
            del layers[0]

    conv = tf_keras.layers.Conv2D(1, 1, kernel_initializer="ones", input_shape=(1, 2, 1))
    model = tf_keras.Sequential([conv, tf_keras.layers.UpSampling2D((1, 2), interpolation="bilinear")])
    path = edit(saved(model, tmp_path / "model.h5"), as_early, keras_version=version)
    if row is None:
        with pytest.raises(nnc.Error, match="half a pixel apart"):
            nnc.load(path)
    else:
        assert run(path, np.float32([0, 4]).reshape(1, 1, 2, 1))[0].ravel().tolist() == row


@FORMATS
def test_what_only_training_needs_does_no_harm(suffix, tf, tf_keras, tmp_path):
    class Own(tf_keras.constraints.Constraint):
        pass

    first = tf_keras.layers.Dense(2, kernel_initializer=tf.random_normal_initializer(), kernel_constraint=Own())
    second = tf_keras.layers.Dense(3, kernel_initializer=tf_keras.initializers.Constant(noise(2, 3)))
    model = chain(tf_keras, (3,), first, second, tf_keras.experimental.LinearModel(3))
    model.add_loss(tf.reduce_mean(tf_keras.losses.mse(model.input, model.output)))
    model.add_metric(tf.reduce_mean(model.output), name="mean")
    model.compile("adam", metrics=[tf_keras.metrics.AUC()])
    np.testing.assert_allclose(run(saved(model, tmp_path / f"model{suffix}"))[0], model(X), atol=1e-6)


def test_a_missing_tf_keras_is_explained(tf_keras, tmp_path, monkeypatch):
    path = saved(gate(tf_keras), tmp_path / "model.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    with pytest.raises(nnc.Error, match=r"(?s)needs tf_keras.*nnc-compiler\[tensorflow\]"):
        nnc.load(path)


def test_a_layer_whose_input_never_appears_is_refused(tf_keras, tmp_path, monkeypatch):
    monkeypatch.setattr("nnc.ir.limits._BASE_STEPS", 100)
    path = saved(gate(tf_keras), tmp_path / "model.h5")
    with pytest.raises(nnc.Error, match="operations"):
        nnc.load(
            edit(path, lambda config: last_layer(config).update(inbound_nodes=[[[last_layer(config)["name"], 0, 0]]]))
        )


def test_no_weights_are_allocated_that_the_file_cannot_hold(tf_keras, tmp_path):
    path = saved(chain(tf_keras, (3,), tf_keras.layers.Dense(2)), tmp_path / "model.h5")
    with pytest.raises(nnc.Error, match="5,722 MiB of constants"):
        nnc.load(edit(path, lambda config: last_layer(config)["config"].update(units=500_000_000)))


@FORMATS
@pytest.mark.parametrize("place", ["alone", "wrapped", "nested"])
def test_a_lambda_does_not_run(place, suffix, tf_keras, tmp_path, capsys):
    layer = tf_keras.layers.Lambda(lambda x: print("it ran") or x, name="mine")
    if place != "alone":
        layer = tf_keras.layers.TimeDistributed(layer) if place == "wrapped" else tf_keras.Sequential([layer])
    path = saved(chain(tf_keras, (2, 3), layer), tmp_path / f"model{suffix}")
    capsys.readouterr()
    with pytest.raises(nnc.Error, match="'mine' holds Python code"):
        nnc.load(path)
    assert "it ran" not in capsys.readouterr().out


@FORMATS
def test_nor_does_it_in_keras_3(suffix, keras, tmp_path, capsys):
    layer = keras.layers.Lambda(lambda x: print("it ran") or x)
    path = saved(chain(keras, (3,), layer), tmp_path / f"model{suffix}")
    capsys.readouterr()
    with pytest.raises(nnc.Error, match="Lambda"):
        nnc.load(path)
    assert "it ran" not in capsys.readouterr().out


def entry(kind, config, module="keras.layers", **others):
    return {"class_name": kind, "config": config, "module": module, "registered_name": None, **others}


def activation(function):
    return entry("Activation", {"activation": function})


@FORMATS
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (entry("Dense", {"units": 3}, "bystander"), "'bystander'"),
        (activation(entry("function", "relu", "bystander", registered_name="relu")), "'bystander'"),
        (activation(entry("function", "to_categorical", "keras.utils")), "'to_categorical'"),
        (activation(entry("Dense", {}, "keras.utils", registered_name="to_categorical")), "'keras.utils'"),
        (activation(entry("__tuple__", [], "bystander")), "'bystander'"),
        (activation(entry("__typespec__", [], "bystander", spec_name="Spec")), "'bystander'"),
        (activation({"class_name": "__lambda__", "config": {"value": ""}}), "holds Python code"),
        (entry("TFOpLambda", {"function": "keras.activations.deserialize"}), "calls tf.keras.activations.des"),
        (entry("RNN", {"cell": entry("DropoutWrapper", {"dropout_fn_type": "lambda"})}), "'DropoutWrapper'"),
        (entry("InstanceMethod", {"attr_name": "numpy"}), "'InstanceMethod'"),
        (entry("ClassMethod", {"cls_symbol": "Module", "method_name": "mro"}), "'ClassMethod'"),
        (entry("TFOpLambda", {"function": "numpy_function"}), "calls tf.numpy_function"),
        (entry("TFOpLambda", {"function": "raw_ops.ReadFile"}), "calls tf.raw_ops.ReadFile"),
        (entry("SlicingOpLambda", {"function": "io.write_file"}), "calls tf.io.write_file"),
        (entry("TensorFlowOpLayer", {"node_def": {"op": "PyFuncStateless"}}), "runs PyFuncStateless"),
        (entry("TensorFlowOpLayer", {"node_def": "\x12\x09WriteFile"}), "runs WriteFile"),
        (entry("StringLookup", {"vocabulary": "words.txt"}), "another file"),
    ],
)
def test_a_file_names_nothing_but_keras(layer, message, suffix, tf_keras, tmp_path, monkeypatch):
    (tmp_path / "bystander.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    path = edit(saved(gate(tf_keras), tmp_path / f"model{suffix}"), lambda config: last_layer(config).update(layer))
    with pytest.raises(nnc.Error, match=message):
        nnc.load(path)
    assert "bystander" not in sys.modules


@FORMATS
def test_a_layer_that_the_program_registers_is_its_own_code(suffix, tf_keras, tmp_path):
    class Twice(tf_keras.layers.Layer):
        def call(self, x):
            return 2 * x

    path = saved(chain(tf_keras, (3,), Twice()), tmp_path / f"model{suffix}")
    with pytest.raises(nnc.Error, match="Python code of 'Twice'"):
        nnc.load(path)
    with tf_keras.saving.custom_object_scope({"Twice": Twice}):
        assert run(path)[0].tolist() == [[2, -4, 6]]
