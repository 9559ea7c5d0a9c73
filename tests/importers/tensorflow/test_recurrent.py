"""The fused cells against TensorFlow's own kernels."""

import numpy as np
import pytest

import nnc

pytestmark = pytest.mark.slow

STEPS, BATCH, FEATURES, UNITS = 5, 2, 3, 4


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


LSTM = {
    "cs_prev": noise(BATCH, UNITS),
    "h_prev": noise(BATCH, UNITS, seed=1),
    "w": noise(FEATURES + UNITS, 4 * UNITS),
    **{name: noise(UNITS, seed=seed) for seed, name in enumerate(("wci", "wcf", "wco"))},
    "b": noise(4 * UNITS),
}
GRU = {
    "h_prev": noise(BATCH, UNITS),
    "w_ru": noise(FEATURES + UNITS, 2 * UNITS),
    "w_c": noise(FEATURES + UNITS, UNITS),
    "b_ru": noise(2 * UNITS),
    "b_c": noise(UNITS),
}
OPTIONS = {"cell_clip": 0.8, "use_peephole": True}


@pytest.mark.parametrize(
    ("op", "arguments", "results"),
    [
        ("BlockLSTM", {**LSTM, "seq_len_max": STEPS}, range(7)),
        ("BlockLSTM", {**LSTM, **OPTIONS, "seq_len_max": STEPS, "forget_bias": 0.5}, range(7)),
        ("BlockLSTM", {**LSTM, "seq_len_max": 3, "cell_clip": -1.0}, [1, 6]),  # The gates of later steps are undefined.
        ("BlockLSTMV2", {**LSTM, "seq_len_max": STEPS}, range(7)),
        ("BlockLSTMV2", {**LSTM, **OPTIONS, "seq_len_max": STEPS}, range(7)),
        ("LSTMBlockCell", LSTM, range(7)),
        ("LSTMBlockCell", {**LSTM, **OPTIONS}, range(7)),
        ("GRUBlockCell", GRU, range(4)),
    ],
)
def test_against_tensorflow(op, arguments, results, tf, tmp_path):
    x = noise(BATCH, FEATURES) if op.endswith("Cell") else noise(STEPS, BATCH, FEATURES)
    function = tf.function(lambda x: getattr(tf.raw_ops, op)(x=x, **arguments, name="cell"), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec(x.shape))
    (tmp_path / "model").write_bytes(traced.graph.as_graph_def().SerializeToString())
    graph = nnc.load(tmp_path / "model", inputs=["x"], outputs=[f"cell:{k}" for k in results])
    for got, k in zip(nnc.Interpreter(graph).run([x]), results, strict=True):
        np.testing.assert_allclose(got, traced(x)[k].numpy(), atol=1e-5, strict=True)
