"""Whole nets from each kind of file, compiled, against Keras."""

import numpy as np
import pytest

import nnc
from benchmarks.accuracy import nnc_limit, relative_error
from benchmarks.nets import calibrated
from nnc.api import Pipeline

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "size"), [("MobileNet", 224), ("InceptionV3", 299)])
def test_every_container_gives_the_same_network(name, size, tf, keras, tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(size, size, 3), classifier_activation=None)
    x = np.random.default_rng(1).uniform(-1, 1, (1, size, size, 3)).astype(np.float32)
    expected = calibrated(model)(x).numpy()
    traced = tf.function(model, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))
    (tmp_path / "frozen").write_bytes(
        convert_variables_to_constants_v2(traced).graph.as_graph_def().SerializeToString()
    )
    module = tf.Module()
    module.weights = list(traced.variables)
    tf.saved_model.save(module, str(tmp_path / "saved"), traced)

    frozen, saved = nnc.load(tmp_path / "frozen"), nnc.load(tmp_path / "saved")
    layers = [[str(node.op) for node in Pipeline.of().run_passes(graph).nodes] for graph in (frozen, saved)]
    assert layers[0] == layers[1]
    for graph in frozen, saved:
        with nnc.compile(graph, tmp_path / "out").session() as session:
            assert relative_error(session.run([x]), [expected]) <= nnc_limit([])
