"""Run-time sizes, and lengths that the data decides, against TensorFlow itself."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import nnc
from tests.importers.tensorflow.test_operators import CASES, noise

pytestmark = pytest.mark.slow


def traced(tf, build, shape, folder, sizes):
    """The function, with None for each name in `shape`, and its graph in nnc."""
    spec = tf.TensorSpec([None if isinstance(n, str) else n for n in shape])
    function = tf.function(lambda x: build(tf, x), autograph=False).get_concrete_function(spec)
    (folder / "model").write_bytes(function.graph.as_graph_def().SerializeToString())
    outputs = [y.name for y in function.outputs]
    return function, nnc.load(folder / "model", inputs=["x"], outputs=outputs, input_shapes={"x": shape}, sizes=sizes)


def assert_close(tf, results, expected, name=""):
    for got, want in zip(results, tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(got, np.asarray(want), rtol=1e-5, atol=1e-5, strict=True, err_msg=name)


@pytest.mark.parametrize("axis", ["batch", "image"])
def test_every_operator_is_right_at_each_size_or_refused(axis, tf, tmp_path):
    shape = ["n", 6, 9, 4] if axis == "batch" else [2, "h", "w", 4]
    sizes = {"n": (2, 3)} if axis == "batch" else {"h": (6, 9), "w": (9, 10)}
    accepted = 0
    for name, build in CASES.items():
        try:
            function, graph = traced(tf, build, shape, tmp_path, sizes)
        except nnc.Error as refusal:
            assert "malformed" not in refusal.message, name
            continue
        except ValueError:  # TensorFlow itself needs the size.
            continue
        accepted += 1
        for x in noise(2, 6, 9, 4), noise(3, 6, 9, 4) if axis == "batch" else noise(2, 9, 10, 4):
            with suppress(tf.errors.OpError):  # A case may state a size that nnc has no use for.
                assert_close(tf, nnc.Interpreter(graph).run([x]), function(x), name)
    assert accepted > 0.8 * len(CASES)


def how_many(tf, x):
    return tf.reduce_sum(tf.cast(x[:, 0] > 0, tf.int32))


def detect(tf, x):
    boxes, scores = (tf.boolean_mask(y, x[:, 0] > 0) for y in (x, x[:, 1]))
    kept = tf.image.non_max_suppression(boxes, scores, 5, 0.2)
    return tf.gather(boxes, kept), tf.pad(kept, [[0, 5 - tf.size(kept)]])


def totals(tf, x):
    kinds, which = tf.unique(tf.round(x[:, 0]))
    return kinds, tf.math.unsorted_segment_sum(x, which, tf.size(kinds))


COUNTED = {
    "where": lambda tf, x: tf.where(x > 0),
    "mask": lambda tf, x: (x[x > 0], tf.boolean_mask(x, x[0] > 0, axis=1), tf.reduce_sum(x[x > 0])),
    "detector": detect,
    "suppression at any score": lambda tf, x: tf.raw_ops.NonMaxSuppressionV2(
        boxes=x, scores=x[:, 0], max_output_size=2**30, iou_threshold=0.1
    ),
    "first suppression": lambda tf, x: tf.raw_ops.NonMaxSuppression(boxes=x, scores=x[:, 0], max_output_size=3),
    "soft suppression": lambda tf, x: tf.image.non_max_suppression_with_scores(
        x, x[:, 0], how_many(tf, x), 1.0, 0.0, 0.5
    ),
    "unique": totals,
    "unique rows": lambda tf, x: tf.raw_ops.UniqueWithCountsV2(x=tf.sign(x), axis=[0], out_idx=tf.int64),
    "partition": lambda tf, x: tf.dynamic_partition(x, tf.cast(x[:, 0] > 0, tf.int32), 2),
    "slices": lambda tf, x: (x[: (n := how_many(tf, x))], x[-n:], x[n::-2], tf.slice(x, [0, 1], [n, 2])),
    "range": lambda tf, x: (tf.range(n := how_many(tf, x)), tf.range(0.5, tf.cast(n, tf.float32) + 1, 0.25)),
    "fill": lambda tf, x: (tf.fill([n := how_many(tf, x), 2], 3.0), tf.tile(x, [1, n]), tf.one_hot([0, 2], n)),
    "top k": lambda tf, x: tf.math.top_k(x[:, 1], how_many(tf, x)),
    "sequence mask": lambda tf, x: tf.sequence_mask(tf.reduce_sum(tf.cast(x > 0, tf.int32), 1)),
}


@pytest.mark.parametrize("rows", [12, "n"])
@pytest.mark.parametrize("name", COUNTED)
def test_a_length_that_the_data_decides_needs_no_option(name, rows, tf, tmp_path):
    function, graph = traced(tf, COUNTED[name], [rows, 4], tmp_path, {"n": (1, 12)} if rows == "n" else {})
    x = noise(12, 4)
    for given in x, -abs(x), abs(x), x[: 5 if rows == "n" else 12]:
        assert_close(tf, nnc.Interpreter(graph).run([given]), function(given))


def unet(layers, x):
    down = layers.SeparableConv2D(4, 3, strides=2, padding="same")(x)
    wide = layers.Conv2D(4, 3, dilation_rate=3, padding="same")(down)
    wide = layers.DepthwiseConv2D(3, dilation_rate=2, padding="same")(wide)
    ups = layers.Conv2DTranspose(2, 3, 2, "same")(wide), layers.UpSampling2D(interpolation="bilinear")(down)
    return layers.Concatenate()([x, *ups, layers.UpSampling2D()(down)])


def transformer(layers, x, is_causal=False):
    y = layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=is_causal)
    return layers.Dense(2)(layers.GlobalAveragePooling1D()(layers.LayerNormalization()(layers.Add()([x, y]))))


def decoder(layers, x):
    return transformer(layers, x, is_causal=True)


def recurrent(layers, x):
    y = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(layers.Conv1D(4, 3, padding="causal")(x))
    return layers.GRU(3)(y)


# Each with its shape, the sizes, and shapes to run it at.
SEQUENCES = ["n", "t", 3], {"n": (1, 3), "t": (1, 20)}, [(3, 20, 3), (1, 1, 3), (2, 7, 3)]
NETWORKS = {
    unet: (["n", "h", "w", 3], {"n": (1, 2), "h": (2, 20, 2), "w": (4, 16, 2)}, [(2, 20, 6, 3), (1, 2, 16, 3)]),
    transformer: SEQUENCES,
    decoder: SEQUENCES,
    recurrent: SEQUENCES,
}


FORMS = list(product(NETWORKS, ["model.keras", "saved", "model.tflite"]))
FORMS.remove((decoder, "model.tflite"))  # Its mask needs a Flex operator.


@pytest.mark.parametrize(("network", "form"), FORMS)
def test_a_keras_model_takes_sizes_in_each_form(network, form, tf, keras, tmp_path):
    shape, sizes, tried = NETWORKS[network]
    if (network, form) == (recurrent, "model.tflite"):  # An open batch needs Flex operators.
        shape, sizes, tried = [1, "t", 3], {"t": sizes["t"]}, [(1, *each[1:]) for each in tried]
    keras.utils.set_random_seed(0)
    x = keras.Input(batch_shape=[None if isinstance(n, str) else n for n in shape], name="x")
    model, path = keras.Model(x, network(keras.layers, x)), tmp_path / form
    if form == "model.tflite":
        path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    else:
        model.export(path, verbose=False) if form == "saved" else model.save(path)
    interpreter = nnc.Interpreter(nnc.load(path, input_shapes={"x": shape}, sizes=sizes))
    for each in tried:
        assert_close(tf, interpreter.run([noise(*each)]), model(noise(*each)))
