"""Shape rules that hold only for some data or sizes become checks of each run."""

import numpy as np
import pytest

import nnc
from nnc.errors import Unsupported
from nnc.ir import Size
from tests.support.onnx_models import onnx_runtime_session, parse

MODEL = """g (float[n] a, float[n] b, float[n] c, float[n] d, float[n, 2] e, float[n] f, float[m] g, float[k] h,
              float[wide] i)
    => (best, top, sum, pairs, square, added, negated)
    <float zero = {0}, int64[1] two = {2}, int64[2] rows = {-1, 2}, int64[1] flat = {-1}, int64[2] sides = {2, 2}> {
    in_a = Greater(a, zero)  of_a = Compress(a, in_a)  best = ArgMax(of_a)
    in_b = Greater(b, zero)  of_b = Compress(b, in_b)  top, places = TopK(of_b, two)
    in_c = Greater(c, zero)  of_c = Compress(c, in_c)
    in_d = Greater(d, zero)  of_d = Compress(d, in_d)  sum = Add(of_c, of_d)
    all = Reshape(e, flat)  in_e = Greater(all, zero)  of_e = Compress(all, in_e)  pairs = Reshape(of_e, rows)
    in_f = Greater(f, zero)  of_f = Compress(f, in_f)  square = Reshape(of_f, sides)
    added = Add(g, h)  negated = Neg(i)
}"""
SIZES = {"n": (4, 8), "m": (1, 5), "k": (1, 5), "wide": "4*quads + 1", "quads": (1, 3)}


def feed(n, m=3, k=3, wide=9, **positive):
    counts = {"a": 1, "b": 2, "c": 3, "d": 3, "e": 6, "f": 4, "g": 0, "h": 0, "i": 0} | positive
    shapes = dict.fromkeys("abcdf", (n,)) | {"e": (n, 2), "g": (m,), "h": (k,), "i": (wide,)}
    rng = np.random.default_rng(n)
    ranks = {name: rng.permutation(np.prod(shape)).reshape(shape) for name, shape in shapes.items()}
    return {name: (counts[name] - 0.5 - ranks[name]).astype(np.float32) for name in shapes}


def saved(text, folder):
    (path := folder / "model.onnx").write_bytes(parse(text, opset=17).SerializeToString())
    return path


@pytest.mark.parametrize("compiled", [False, True])
def test_runs_check_what_the_model_takes_for_granted(compiled, tmp_path, caplog):
    graph = nnc.load(saved(MODEL, tmp_path), sizes=SIZES)
    assert "'m' and 'k' to be equal" in caplog.text
    engine = nnc.compile(graph, tmp_path / "out").session() if compiled else nnc.Interpreter(graph)
    for wrong, problem in [
        ({"a": 0}, r"'of_a' leave its bounds, 1\.\.8"),
        ({"b": 1}, r"'of_b' leave its bounds, 2\.\.8"),
        ({"d": 2}, r"'of_d - .*of_c.*' leave its bounds, 0\.\.0"),
        ({"e": 3}, r"'of_e' leave its bounds, 0\.\.16:2"),
        ({"f": 5}, r"'of_f' leave its bounds, 4\.\.4"),
        ({"k": 2}, "axis 0 has 2 elements, but m is 3"),
        ({"wide": 10}, r"axis 0 has 10 elements, but 4\*quads \+ 1 is 9"),
        ({"wide": 17}, "quads is 4, but must be 1 to 3"),
    ]:
        with pytest.raises(nnc.Error, match=problem):
            engine.run(feed(6, **wrong))
    reference = onnx_runtime_session(parse(MODEL, opset=17))
    for inputs in feed(8, 5, 5, 13, a=8, b=8, c=8, d=8, e=16), feed(4, 1, 1, 5, c=0, d=0, e=0), feed(6):
        for got, want in zip(engine.run(inputs), reference.run(None, inputs), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_a_mask_may_keep_at_most_as_many_as_another(tmp_path):
    """As PyTorch writes `y[mask] = x[other]`."""
    text = """g (float[n] x, bool[n] mask, bool[n] other) => (y) <int64[1] zero = {0}> {
        source = Compress(x, other)  found = NonZero(mask)  places = Transpose(found)  number = Shape<end = 1>(places)
        updates = Slice(source, zero, number)  y = ScatterND(x, places, updates) }"""
    run, x = nnc.Interpreter(nnc.load(saved(text, tmp_path), sizes={"n": (1, 4000)})).run, np.float32([1, 2, 3, 4])
    assert run([x, x < 2, x > 2])[0].tolist() == [3, 2, 3, 4]
    assert run([x, x < 3, x > 2])[0].tolist() == [3, 4, 3, 4]
    with pytest.raises(nnc.Error, match="leave its bounds"):
        run([x, x < 4, x > 2])


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("g (float[m] a, float[k] b) => (y) { y = Add(a, b) }", {"m": (1, 5), "k": (1, 6)}),
        ("g (float[m, k] a) => (y) { y = MatMul(a, a) }", {"m": (1, 5), "k": (1, 5)}),
    ],
)
def test_other_bounds_and_the_axes_of_one_input_stay_apart(text, sizes, tmp_path):
    with pytest.raises(Unsupported, match="tie two sizes"):
        nnc.load(saved(text, tmp_path), sizes=sizes)


def test_the_sizes_of_a_packages_proof_stay_apart(tmp_path):
    graph = nnc.load(saved("g (float[2] a, float[2] b) => (y) { y = Add(a, b) }", tmp_path))
    with pytest.raises(Unsupported, match="do not broadcast"):
        graph.source.read_at({name: (Size(name, 2, 5).extent,) for name in "ab"})


def test_nothing_is_assumed_for_a_branch_that_a_run_may_skip(tmp_path):
    text = """g (float[4] x, bool[4] mask) => (y) <int64 none = {0}> {
        kept = Compress(x, mask)  number = Size(kept)  is_empty = Equal(number, none)
        y = If(is_empty) <then_branch = a () => (int64 p) { p = Identity(none) },
                          else_branch = b () => (int64 q) { q = ArgMax<keepdims = 0>(kept) }> }"""
    with pytest.raises(Unsupported, match="is empty when kept is 0"):
        nnc.load(saved(text, tmp_path))


def test_bounds_too_wide_to_try_one_by_one_narrow_no_more(tmp_path):
    text = """g (float[b, t, 8] x, bool[b, t, 8] mask) => (y) <int64[1] flat = {-1}, int64[2] rows = {-1, 8}> {
        all = Reshape(mask, flat)  kept = Compress(x, all)  matrix = Reshape(kept, rows)
        same = Shape(matrix)  y = Reshape(matrix, same) }"""
    graph = nnc.load(saved(text, tmp_path), sizes={"b": (1, 8), "t": (1, 8400)})
    assert [size.bounds_text for size in graph.counts] == ["0..537600:8"]
    x = np.arange(48, dtype=np.float32).reshape(2, 3, 8)
    assert [nnc.Interpreter(graph).run([x, x < n])[0].shape for n in (0, 24)] == [(0, 8), (3, 8)]
