"""Results whose length the data decides, against ONNX Runtime."""

import numpy as np
import pytest

import nnc
from nnc.errors import Unsupported
from tests.support.onnx_models import onnx_runtime_session, parse

MODEL = """g (float[2, 3, 4] x, int64[n] numbers, int64[6, 2] rows, float[2, m, 4] boxes, float[2, 3, m] scores,
              int64[1] limit, float[1] overlap, float[1] threshold)
    => (places, kept, kept_rows, u0, u1, u2, u3, v0, v1, v2, v3, r0, r1, r2, r3, chosen, centred, all, sum)
    <float zero = {0}, int64[1] three = {3}, float[1] half = {0.5}, int64 none = {0}, int64[1] many = {1000000}> {
    mask = Greater(x, zero)  places = NonZero(mask)
    is_set = Greater(numbers, none)  kept = Compress(numbers, is_set)
    again = Greater(numbers, none)  same = Compress(numbers, again)  sum = Add(kept, same)
    largest = ReduceMax<axes = [0, 2], keepdims = 0>(x)  is_row = Greater(largest, zero)
    kept_rows = Compress<axis = 1>(x, is_row)
    u0, u1, u2, u3 = Unique(numbers)
    v0, v1, v2, v3 = Unique<sorted = 0>(numbers)
    r0, r1, r2, r3 = Unique<axis = 0>(rows)
    chosen = NonMaxSuppression(boxes, scores, limit, overlap, threshold)
    centred = NonMaxSuppression<center_point_box = 1>(boxes, scores, three, half, half)
    all = NonMaxSuppression(boxes, scores, many, half)
}"""


def feeds():
    rng = np.random.default_rng(0)
    for n, m, shift in (20, 30, 0), (1, 1, -9), (7, 12, 9), (20, 2, -1):
        yield {
            "x": (rng.standard_normal((2, 3, 4)) + shift).astype(np.float32),
            "numbers": rng.integers(-3, 4, n) + shift,
            "rows": rng.integers(0, 2, (6, 2)),
            "boxes": rng.random((2, m, 4), np.float32),
            "scores": rng.random((2, 3, m), np.float32) + shift,
            "limit": np.array([n % 5 + 2]),
            "overlap": rng.random(1, np.float32),
            "threshold": np.array([0.3], np.float32),
        }


@pytest.mark.parametrize("compiled", [False, True])
def test_results_from_empty_to_full(compiled, tmp_path):
    model = parse(MODEL, opset=17)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    graph = nnc.load(tmp_path / "model.onnx", sizes={"n": (1, 20), "m": (1, 30)})
    engine = nnc.compile(graph, tmp_path / "out").session(threads=2) if compiled else nnc.Interpreter(graph)
    reference = onnx_runtime_session(model)
    for feed in feeds():
        for port, got, want in zip(graph.outputs, engine.run(feed), reference.run(None, feed), strict=True):
            np.testing.assert_array_equal(got, want, err_msg=port.name, strict=True)


def test_a_length_without_a_worst_case_takes_its_bounds_from_the_user(tmp_path):
    text = "g (int64 end) => (steps) <int64 zero = {0}, int64 one = {1}> { steps = Range(zero, end, one) }"
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    with pytest.raises(Unsupported, match=r"--size steps=LEAST\.\.MOST"):
        nnc.load(path)
    graph = nnc.load(path, sizes={"steps": (0, 5)})
    with nnc.compile(graph, tmp_path / "out").session() as session:
        for engine in session, nnc.Interpreter(graph):
            assert [engine.run([np.array(n)])[0].tolist() for n in (5, -1, 2)] == [[0, 1, 2, 3, 4], [], [0, 1]]
            with pytest.raises(nnc.Error, match=r"'steps' leave its bounds, 0\.\.5"):
                engine.run([np.array(6)])


def test_a_tensor_from_before_a_count_joins_one_from_after_it(tmp_path):
    text = """g (float[2, 5] x, bool[5] mask) => (y) <float zero = {0}> {
        a = Neg(x)  sums = ReduceSum<keepdims = 0>(a)  is_set = Less(sums, zero)  both = And(mask, is_set)
        b = Compress<axis = 1>(a, both)  joined = Concat<axis = 1>(a, b)  y = Abs(joined) }"""
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    x, mask = np.arange(10, dtype=np.float32).reshape(2, 5), np.array([True, False, True, True, False])
    with nnc.compile(nnc.load(path), tmp_path / "out").session() as session:
        np.testing.assert_array_equal(session.run([x, mask])[0], np.hstack([x, x[:, mask]]))


def test_a_window_over_too_little_data_gives_nothing(tmp_path):
    text = """g (float[1, 1, 4] x, bool[4] mask) => (y) {
        kept = Compress<axis = 2>(x, mask)  y = MaxPool<kernel_shape = [3]>(kept) }"""
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    interpreter, x = nnc.Interpreter(nnc.load(path)), np.arange(4, dtype=np.float32).reshape(1, 1, 4)
    assert [interpreter.run([x, np.arange(4) < n])[0].ravel().tolist() for n in (0, 2, 4)] == [[], [], [2, 3]]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_branch_guards_against_an_empty_result(compiled, tmp_path):
    text = """g (float[n] x, bool[n] mask) => (y) <int64 none = {0}, int64[1] first = {0}> {
        kept = Compress(x, mask)  number = Size(kept)  is_empty = Equal(number, none)
        y = If(is_empty) <then_branch = a () => (float[?] p) { p = Neg(x) },
                          else_branch = b () => (float[?] q) { q = Gather(kept, first) }> }"""
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    graph, x = nnc.load(path, sizes={"n": (1, 4)}), np.float32([1, 2, 3])
    engine = nnc.compile(graph, tmp_path / "out").session() if compiled else nnc.Interpreter(graph)
    assert [engine.run([x, x > least])[0].tolist() for least in (3, 1)] == [[-1, -2, -3], [2]]


def test_more_than_a_sized_axis_has_cannot_be_taken(tmp_path):
    text = "g (float[n] x, int64[1] k) => (y) { y, places = TopK(x, k) }"
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    run, x = nnc.Interpreter(nnc.load(path, sizes={"n": (1, 9)})).run, np.float32([1, 3, 2])
    assert run([x, [3]])[0].tolist() == [3, 2, 1]
    with pytest.raises(nnc.Error, match="leave its bounds"):
        run([x, [4]])


def test_a_mask_that_must_keep_everything_does_so_at_every_size(tmp_path):
    text = "g (float[n] x, bool[n] mask) => (y) { kept = Compress(x, mask)  y = Add(kept, x) }"
    (path := tmp_path / "model.onnx").write_bytes(parse(text).SerializeToString())
    interpreter = nnc.Interpreter(nnc.load(path, sizes={"n": (2, 9)}))
    for n in 9, 3:
        assert interpreter.run([np.ones(n, np.float32), np.ones(n, bool)])[0].tolist() == [2] * n
    with pytest.raises(nnc.Error, match="'kept"):
        interpreter.run([np.ones(3, np.float32), np.arange(3) > 0])
