"""Random operators of every format: their distributions, their streams, and the same numbers in compiled code."""

from math import erf, sqrt

import numpy as np
import onnx
import pytest

import nnc
from nnc.ops.random import threefry
from tests.importers.tflite import writer
from tests.support.devices import emulator
from tests.support.environment import package
from tests.support.onnx_models import parse

N = 20_000
LOGITS = np.float32([[0, -np.inf, np.log(3), np.nan], [1e9, 1e9, 1e9, 1e9]])
MODEL = """
g (float[n] x, float[2,4] logits, int64 index) => (
    float[?] uniform, float[?] normal, float[?] again, float[?] a, float[?] b, int32[?] coins, float[?] dropped,
    bool[?] mask, int32[2,?] classes, float16[?] halves, float[3,2,4] steps, float[2] picked) {
  uniform = RandomUniformLike<low = -1.0, high = 3.0>(x)
  normal = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
  again = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
  a = RandomNormal<shape = [5], seed = 3.0>()
  b = RandomNormal<shape = [5], seed = 3.0>()
  coins = Bernoulli<dtype = 6>(x)
  rate = Constant<value = float {0.75}>()
  yes = Constant<value = bool {1}>()
  dropped, mask = Dropout(x, rate, yes)
  classes = Multinomial<sample_size = 4000>(logits)
  halves = RandomUniform<shape = [20000], dtype = 10>()
  three = Constant<value = int64 {3}>()
  two = Constant<value = int64 {2}>()
  steps = Loop(three, yes) <body = outer (int64 i, bool c) => (bool d, float[2,4] rows) {
    d = Identity(c)
    rows = Loop(two, yes) <body = inner (int64 j, bool e) => (bool f, float[4] row) {
      f = Identity(e)
      row = RandomUniform<shape = [4]>()
    }>
  }>
  picked = Gather<axis = 1>(logits, index)
}
"""


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    onnx.save(parse(MODEL), path := tmp_path_factory.mktemp("random") / "model.onnx")
    return nnc.load(path, sizes={"n": (0, N)})


def feed(n=N, index=0):
    return [np.full(n, 0.25, np.float32), LOGITS, np.array(index)]


def assert_distributed(samples, cdf):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    expected = np.vectorize(cdf)(np.sort(samples, axis=None).astype(float))
    assert np.abs(expected - (np.arange(samples.size) + 0.5) / samples.size).max() < 1.95 / sqrt(samples.size)


def assert_shares(samples, shares):
    found = np.bincount(samples, minlength=len(shares)) / samples.size
    assert (np.abs(found - shares) <= 4 * np.sqrt(np.multiply(shares, np.subtract(1, shares)) / samples.size)).all()


def gauss(x):
    return (1 + erf(x / sqrt(2))) / 2


def test_the_generator_is_threefry():
    keys, counters = np.uint64([0, 2**64 - 1, 0x0370734413198A2E]), np.uint64([0, 2**64 - 1, 0x85A308D3243F6A88])
    assert threefry(keys, counters).tolist() == [0x99BA4EFE6B200159, 0xBB002BE71CB996FC, 0x483DF7A0C4923A9C]


def test_onnx_distributions(graph):
    y = dict(zip((port.name for port in graph.outputs), nnc.Interpreter(graph).run(feed()), strict=True))
    assert_distributed(y["uniform"], lambda x: (x + 1) / 4)
    assert_distributed(y["normal"], lambda x: gauss((x - 1) / 2))
    assert_distributed(y["normal"] - y["again"], lambda x: gauss(x / sqrt(8)))
    assert_distributed(np.diff(y["normal"])[::2], lambda x: gauss(x / sqrt(8)))
    assert np.array_equal(y["a"], y["b"])
    assert_shares(y["coins"], [0.75, 0.25])
    assert_shares(y["mask"], [0.75, 0.25])
    assert np.array_equal(y["dropped"], y["mask"])
    assert_shares(y["classes"][0], [0.25, 0, 0.75, 0])
    assert_shares(y["classes"][1], [0.25] * 4)
    assert y["halves"].dtype == np.float16 and 0.99 < y["halves"].max() < 1
    assert len(np.unique(y["steps"])) == 24


def test_the_seed_and_the_number_of_runs_decide(graph):
    engine, other = nnc.Interpreter(graph, seed=5), nnc.Interpreter(graph, seed=6)
    first, saved, second = engine.run(feed(9))[1], engine.save_state(), engine.run(feed(9))[1]
    assert len({*first, *second, *other.run(feed(9))[1]}) == 27
    other.restore_state(saved)
    assert np.array_equal(other.run(feed(9))[1], second)
    engine.reset()
    assert np.array_equal(engine.run(feed(9))[1], first)
    for seed in (-1, 2**64, 1.0, None):
        with pytest.raises(nnc.Error, match="the seed must be"):
            nnc.Interpreter(graph, seed=seed)


@pytest.mark.parametrize(
    "options",
    [
        {},
        *(pytest.param({"target": name}, marks=pytest.mark.slow) for name in ("scalar", "odroid-xu4", "aarch64")),
        pytest.param({"optimize": "none"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_compiled_code_draws_the_same(graph, options, tmp_path):
    if options.get("target") in ("odroid-xu4", "aarch64"):
        emulator(options["target"])
    artifact = nnc.compile(graph, tmp_path, **options)
    for threads in (1, 3):
        with artifact.session(threads=threads, seed=2**40 + 1) as session:
            interpreter = nnc.Interpreter(graph, seed=2**40 + 1)
            for n in (N, 0, 13):
                for got, want in zip(session.run(feed(n)), interpreter.run(feed(n)), strict=True):
                    np.testing.assert_allclose(got, want, rtol=0, atol=4e-6, strict=True)
                with pytest.raises(nnc.Error):
                    session.run(feed(n, index=4))


def test_tflite(tmp_path):
    model = writer.model_of("RANDOM_UNIFORM", [N], seed=1, seed2=2)
    model.apply("RANDOM_STANDARD_NORMAL", [2, N])
    model.apply("MULTINOMIAL", writer.Fed(LOGITS), np.int32(4000), result=np.int32)
    uniform, normal, classes = model.run(tmp_path)
    assert_distributed(uniform, float)
    assert_distributed(normal, gauss)
    assert_shares(classes[0], [0.25, 0, 0.75, 0])
    assert (normal.shape, classes.shape, classes.dtype) == ((2, N), (2, 4000), np.int32)


@pytest.mark.slow
def test_tensorflow(tmp_path):
    tf = package("tensorflow", "tensorflow")

    @tf.function(input_signature=[tf.TensorSpec([None], name="x"), tf.TensorSpec([], tf.int32, name="high")])
    def draw(x, high):
        def step(k, last, _):
            return k + 1, tf.random.uniform([4]), last

        _, last, before = tf.while_loop(lambda k, *_: k < high, step, (0, tf.zeros([4]), tf.zeros([4])))
        return {
            "a": tf.random.normal(tf.shape(x), dtype=tf.float64),
            "b": tf.random.truncated_normal([N], seed=1),
            "c": tf.random.uniform([N], -2, high, tf.int32),
            "d": tf.random.categorical(LOGITS, 4000),
            "e": last - before,
        }

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), signatures=draw)
    graph = nnc.load(tmp_path / "model", input_shapes={"x": ("n",)}, sizes={"n": (1, N)})
    arrays = {"x": np.zeros(N, np.float32), "high": np.int32(3)}
    normal, truncated, integers, classes, change = expected = nnc.Interpreter(graph).run(arrays)
    assert_distributed(normal, gauss)
    assert_distributed(truncated, lambda x: (gauss(x) - gauss(-2)) / erf(sqrt(2)))
    assert_shares(integers + 2, [0.2] * 5)
    assert_shares(classes[0], [0.25, 0, 0.75, 0])
    assert normal.dtype == np.float64 and 1.99 < np.abs(truncated).max() <= 2 and change.all()
    with nnc.compile(graph, tmp_path / "out").session() as session:
        for got, want in zip(session.run(arrays), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5, strict=True)
        with pytest.raises(nnc.Error):
            session.run(arrays | {"high": np.int32(-3)})
