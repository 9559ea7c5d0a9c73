"""State that grows in place."""

import numpy as np
import onnx
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.errors import Error
from nnc.ir import INT32, Graph, Size, Variable, constant, placeholder
from nnc.verification.frameworks import open_framework
from tests.support.graphs import noise

ADDED, PAST = Size("added", 1, 12).extent, Size("past", 0, 70).extent


def variable(start, end):
    return Variable(start, end, np.zeros([0 if extent == PAST else extent for extent in start.shape], start.dtype))


def decoder(may_fail_late=True):
    """Keys are joined, and values are written at each sequence's own length. A sum is ordinary state beside them."""
    x, kept, pick = placeholder("x", (2, 2, ADDED, 8)), placeholder("kept", (2,), INT32), placeholder("pick", (), INT32)
    keys, values, total = (
        placeholder("keys", (2, 2, PAST, 8)),
        placeholder("values", (2, 2, PAST, 8)),
        placeholder("total", (8,)),
    )
    k, v = ops.Concat(2)(keys, x), ops.Append(2, PAST + ADDED)(values, ops.Tanh(x), kept)
    y = ops.Attention(0.3)(ops.concat([x, ops.Neg(x)], 1), k, v)
    # The index is checked after the appends, or before them.
    picked = ops.Gather(3)(y if may_fail_late else x, pick)
    state = variable(keys, k), variable(total, ops.Add(total, noise(8))), variable(values, v)
    return Graph([x, kept, pick], {"picked": picked, "y": y, "v": v}, state=state)


def caches(graph, **options):
    state = Pipeline.of(**options).lower(graph).state
    return [state.starts[number].name for number in state.caches]


def test_rows_are_overwritten_in_place_only_where_no_failure_can_follow():
    assert caches(decoder(may_fail_late=False)) == ["keys", "values"]
    assert caches(decoder(may_fail_late=True)) == ["keys"]
    assert caches(decoder(), disable=["grow-in-place"]) == []


@pytest.mark.parametrize(("rows", "in_place"), [(90, ["keys"]), (80, [])])
def test_positions_that_fit_one_table_cannot_fail_in_another_as_long(rows, in_place):
    x, kept = placeholder("x", (1, 2, ADDED, 8)), placeholder("kept", (1,), INT32)
    keys = placeholder("keys", (1, 2, PAST, 8))
    k = ops.Append(2, PAST + ADDED)(keys, ops.Mul(x, ops.Gather(0)(constant(noise(90, 8)), kept)), kept)
    y = ops.Mul(ops.Attention(1.0)(x, k, k), ops.Gather(0)(constant(noise(rows, 8) + 1), kept))
    assert caches(Graph([x, kept], {"y": y}, state=[variable(keys, k)])) == in_place


def test_the_cache_of_a_float16_model_grows_in_place(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    decoder (float16[1, added, 4] x, float16[1, past, 4] old) => (float16[1, 1, 4] y, float16[1, total, 4] new)
    <int64[1] axes = {1}> { new = Concat<axis = 1>(old, x)  y = ReduceSum(new, axes) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    graph = nnc.load(tmp_path / "model.onnx", sizes={"added": (1, 3), "past": (0, 9)}, state={"old": "new"})
    assert caches(graph) == ["old"]
    runs, interpreter = [[np.full((1, added, 4), 0.25, np.float16)] for added in (3, 2)], nnc.Interpreter(graph)
    expected = np.full((1, 1, 4), 1.25, np.float16)
    np.testing.assert_array_equal([interpreter.run(arrays) for arrays in runs][-1][0], expected, strict=True)
    found = open_framework(graph).run(runs, ["y"])
    np.testing.assert_array_equal(found["y"], expected, strict=True)
    assert "new" not in found


def test_so_does_one_that_is_float32_at_the_edge(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    decoder (float16[1, added, 4] x, float[1, past, 4] old) => (float16[1, 1, 4] y, float[1, total, 4] new)
    <int64[1] axes = {1}> {
        half = Cast<to = 10>(old)  all = Concat<axis = 1>(half, x)  new = Cast<to = 1>(all)  y = ReduceSum(all, axes)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    graph = nnc.load(tmp_path / "model.onnx", sizes={"added": (1, 3), "past": (0, 9)}, state={"old": "new"})
    assert caches(graph) == ["old"]


def test_a_cache_is_stored_once_and_never_copied():
    x, keys = placeholder("x", (1, 2, ADDED, 8)), placeholder("keys", (1, 2, PAST, 8))
    k = ops.Concat(2)(keys, x)
    lowered = Pipeline.of().lower(Graph([x], {"y": ops.Attention(1.0)(x, k, k)}, state=[variable(keys, k)]))
    assert [call.kernel.method.split(",")[0] for call in lowered.calls] == ["append in place", "attention"]
    assert lowered.state.memory_bytes == 2 * 82 * 8 * 4


@pytest.mark.parametrize("may_fail_late", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_session_follows_the_interpreter_through_failures_and_restores(may_fail_late, tmp_path):
    graph = decoder(may_fail_late)
    interpreter = nnc.Interpreter(graph)

    def feed(added, kept, pick=0):
        return [noise(2, 2, added, 8) + kept[1] / 50, np.array(kept, INT32), np.array(pick, INT32)]

    def run_both(*step):
        for got, want in zip(session.run(feed(*step)), interpreter.run(feed(*step)), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-5, strict=True)

    with nnc.compile(graph, tmp_path).session(threads=2) as session:
        assert session.save_state() == interpreter.save_state()
        run_both(12, [0, 0])
        run_both(1, [12, 7])
        saved = session.save_state()
        for bad, problem in (feed(3, [2, 2], pick=8), "out of range"), (feed(3, [2, 14]), "does not fit its cache"):
            with pytest.raises(Error, match=problem):
                session.run(bad)
            assert session.save_state() == saved
        for past in range(13, 70, 11):
            run_both(11, [past, past - 5])
        with pytest.raises(Error, match="past"):
            session.run(feed(1, [0, 0]))

        interpreter.restore_state(saved)
        session.restore_state(interpreter.save_state())
        run_both(2, [13, 8])
        for each in session, interpreter:
            each.reset()
        run_both(1, [0, 0])
