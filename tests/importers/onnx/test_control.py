"""If, Loop and Scan, against ONNX Runtime and then in generated code."""

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.errors import Unsupported
from nnc.ir import all_nodes, format_graph
from nnc.ops.control import If, Loop
from nnc.sequence import format_sequence
from tests.support.compiled import merged
from tests.support.onnx_models import floats, load, parse, run_onnx_runtime

WEIGHTS = "<float[3, 3] w = {0.1, -0.4, 0.3, 0.2, 0.5, -0.1, -0.3, 0.2, 0.6}, int64 one = {1}, bool yes = {1}>"

BRANCH = f"""g (float[2, 3] x, bool c, int64 i) => (y, z) {WEIGHTS} {{
    y, z = If (c) <
        then_branch = t () => (a, b) {{ a = MatMul(x, w)  b = Gather(x, i) }},
        else_branch = e () => (a, b) {{ a = Identity(x)  b = Constant <value = float[3] {{1, 2, 3}}> () }}>
}}"""


def recurrence(steps):
    return f"""g (float[{steps}, 2, 3] x, float[2, 3] h, float[3] gain) => (last, all) {WEIGHTS} {{
        n = Constant <value = int64 {{{steps}}}> ()
        last, all = Loop (n, yes, h) <body = b (int64 i, bool go, float[2, 3] s) => (bool on, next, row) {{
            on = Identity(go)  xi = Gather(x, i)  p = MatMul(xi, w)  q = MatMul(s, w)  fixed = Sigmoid(gain)
            sum = Add(p, q)  scaled = Mul(sum, fixed)  next = Tanh(scaled)  row = Neg(next) }}>
    }}"""


SWAP = f"""g (float[3] a, float[3] b, int64 n) => (p, q) {WEIGHTS} {{
    p, q = Loop (n, , a, b) <body = b (int64 i, bool go, float[3] u, float[3] v) => (bool on, v1, sum) {{
        on = Identity(go)  v1 = Identity(v)  sum = Add(u, v) }}>
}}"""

UNTIL = f"""g (float[3] x, bool c) => (y) {WEIGHTS} {{
    y = Loop (, c, x) <body = b (int64 i, bool go, float[3] v) => (bool on, next) {{
        limit = Constant <value = float {{100}}> ()  two = Constant <value = int64 {{2}}> ()
        parity = Mod(i, two)  odd = Equal(parity, one)
        next = If (odd) <then_branch = t () => (r) {{ r = Add(v, v) }}, else_branch = e () => (r) {{ r = Abs(v) }}>
        total = ReduceL1 <keepdims = 0> (next)  on = Less(total, limit) }}>
}}"""

WINDOWS = f"""g (float[7] x) => (y) {WEIGHTS} {{
    n = Constant <value = int64 {{5}}> ()
    y = Loop (n, yes) <body = b (int64 i, bool go) => (bool on, part) {{
        on = Identity(go)  axes = Constant <value = int64[1] {{0}}> ()  three = Constant <value = int64 {{3}}> ()
        end = Add(i, three)  from = Unsqueeze(i, axes)  to = Unsqueeze(end, axes)  part = Slice(x, from, to) }}>
}}"""


def blocks(steps, extent=None, back=0):
    """x[4 * i - back : 4 * (i + 1) - back], as PyTorch scripts it."""
    return f"""g (float[{extent or 4 * steps}] x) => (y) {WEIGHTS} {{
        n = Constant <value = int64 {{{steps}}}> ()
        y = Loop (n, yes) <body = b (int64 i, bool go) => (bool on, sum) {{
            on = Identity(go)  four = Constant <value = int64[1] {{4}}> ()
            back = Constant <value = int64 {{{back}}}> ()
            a = Mul(i, four)  from = Sub(a, back)  j = Add(one, i)  b = Mul(four, j)  to = Sub(b, back)
            part = Slice(x, from, to)  sum = ReduceSum(part) }}>
    }}"""


def growing(count):
    return f"""g (float[1] x, int64 m) => (y) {WEIGHTS} {{
        n = Constant <value = int64 {{3}}> ()
        y = Loop ({count}, yes, x) <body = b (int64 i, bool go, float[k] v) => (bool on, next) {{
            on = Identity(go)  e = Exp(v)  next = Concat <axis = 0> (v, e) }}>
    }}"""


SCAN = """g (float[2] s, float[2, 4] x, float[4, 2, 3] u) => (last, y, z) {
    last, y, z = Scan <num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
        body = b (float[2] h, float[2] a, float[2, 3] m) => (next, out, inner) {
            next, inner = Scan <num_scan_inputs = 1, scan_input_axes = [1],
                body = c (float[2] k, float[2] e) => (more, seen) { more = Add(k, e)  seen = Mul(more, a) }> (h, m)
            out = Sub(next, a) }> (s, x, u)
}"""


def appending(steps, item="Identity(next)"):
    """As PyTorch scripts a recurrence: unbind, append, stack."""
    return f"""g (float[2, {steps}, 3] x, float[2, 3] h) => (stacked, joined) {WEIGHTS} {{
        columns = SplitToSequence <axis = 1, keepdims = 0> (x)  n = SequenceLength(columns)  none = SequenceEmpty()
        last, all = Loop (n, yes, h, none) <body = b (int64 i, bool go, s, seq(float) seen) => (bool on, next, more) {{
            on = Identity(go)  xi = SequenceAt(columns, i)  q = MatMul(s, w)  next = Add(xi, q)
            axes = Constant <value = int64[1] {{0}}> ()  end = Unsqueeze(i, axes)  item = {item}
            more = SequenceInsert(seen, item) }}>
        stacked = ConcatFromSequence <axis = {"1, new_axis = 1" if item.startswith("Id") else 0}> (all)
        joined = ConcatFromSequence <axis = -2> (all)
    }}"""


TRUE, FALSE = np.array(True), np.array(False)
CASES = [
    (BRANCH, [[floats(2, 3), TRUE, np.array(1)], [floats(2, 3), FALSE, np.array(99)]]),
    *((recurrence(n), [[floats(n, 2, 3), floats(2, 3), floats(3)]]) for n in (1, 2, 5)),
    (SWAP, [[floats(3), -floats(3) / 3, np.array(n)] for n in (0, 1, 2, 7)]),
    (UNTIL, [[floats(3), TRUE], [floats(3), FALSE], [floats(3) * 2, TRUE]]),
    (UNTIL.replace("(, c,", "(n, ,").replace("bool c", "int64 n"), [[floats(3), np.array(n)] for n in (2, 40)]),
    (WINDOWS, [[floats(7)]]),
    *((blocks(3, n, back), [[floats(n)]]) for n, back in ((12, 0), (10, 0), (12, 1), (12, 4), (14, 13), (3, 0))),
    (appending(4).replace("keepdims = 0> (x)", "keepdims = 0> (x, one)"), [[floats(2, 4, 3), floats(2, 3)]]),
    (growing("n"), [[floats(1) / 9, np.array(0)]]),
    *((appending(4, item), [[floats(2, 4, 3), floats(2, 3)]]) for item in ("Identity(next)", "Slice(next, axes, end)")),
    (SCAN, [[floats(2), floats(2, 4), floats(4, 2, 3)]]),
]


def assert_close(got, want):
    for actual, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(("text", "feeds"), CASES)
def test_the_interpreter_matches_onnx_runtime(text, feeds, tmp_path):
    graph = load(parse(text), tmp_path)
    for feed in feeds:
        expected = run_onnx_runtime(parse(text), dict(zip((x.name for x in graph.inputs), feed, strict=True)))
        assert_close(nnc.Interpreter(graph).run(feed), expected)
        assert_close(nnc.Interpreter(Pipeline.of().run_passes(graph)).run(feed), expected)


@pytest.mark.parametrize("optimize", ["speed", pytest.param("none", marks=pytest.mark.slow)])
def test_generated_code_matches_the_interpreter(optimize, tmp_path):
    graph = merged([load(parse(text), tmp_path) for text, _ in CASES])
    pipeline = Pipeline.of(optimize=optimize)
    lowered = pipeline.lower(graph)
    with pipeline.build(lowered, tmp_path / "out", profiling=True).session(threads=2) as session:
        for turn in range(4):
            feed = [array for _, feeds in CASES for array in feeds[turn % len(feeds)]]
            assert_close(session.run(feed), nnc.Interpreter(graph).run(feed))
        ran = {call.layers: time.duration > 0 for call, time in zip(lowered.calls, session.profile(feed), strict=True)}
        assert ran["part",] and not ran["a",]
        with pytest.raises(nnc.Error, match="layer 'b': an index is out of range"):
            session.run([feed[0], TRUE, *feed[2:]])


def test_a_step_does_only_what_depends_on_the_step_before(tmp_path):
    graph = load(parse(recurrence(50)), tmp_path)
    sequence = Pipeline.of().lower(graph)
    (loop,) = (action for action in sequence.actions if getattr(action, "blocks", None))
    assert {call.layers for call in loop.blocks[0].calls} == {("q",), ("row",)}
    assert loop.blocks[0].calls[0].parameters is not None
    assert sum(call.flops for call in sequence.calls) >= 2 * 50 * (2 * 2 * 3 * 3)
    assert "  block 0:" in format_sequence(sequence) and "Loop<steps=50" in format_graph(graph)


@pytest.mark.parametrize("text", [recurrence, appending, blocks])
def test_code_does_not_grow_with_the_steps(text, tmp_path):
    def calls(steps):
        artifact = nnc.compile(load(parse(text(steps)), tmp_path), tmp_path / str(steps), emit="source")
        return (artifact.path / "model_network.cpp").read_text().count("(frame, ")

    assert calls(1000) == calls(10)


def test_known_conditions_and_single_steps_leave_no_control_flow(tmp_path):
    for graph in load(parse(BRANCH), tmp_path, constants={"c": True}), load(parse(recurrence(1)), tmp_path):
        assert not any(isinstance(node.op, If | Loop) for node in all_nodes(graph))


def test_a_window_that_the_data_moves_does_not_wrap_around(tmp_path):
    text = "g (float[7] x, int64[1] i) => (y) <int64 three = {3}> { end = Add(i, three)  y = Slice(x, i, end) }"
    interpreter, x = nnc.Interpreter(load(parse(text), tmp_path)), floats(7)
    for start in range(-9, 9):
        if len(want := x[start : start + 3]) == 3:
            assert_close(interpreter.run([x, np.array([start])]), [want])
        else:
            with pytest.raises(nnc.Error, match="out of range"):
                interpreter.run([x, np.array([start])])


def test_unrolling_names_the_layer_that_needs_it(tmp_path, caplog):
    load(parse(appending(20, "Slice(next, axes, end)")), tmp_path)
    assert "unrolled a loop of 20 steps" in caplog.text and "the length of 'item' can change" in caplog.text


def test_a_loop_without_an_end_is_refused(tmp_path):
    with pytest.raises(nnc.Error, match="never ends"):
        load(parse(recurrence(2).replace("Loop (n,", "Loop (,")), tmp_path)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (growing("m"), r"Loop.*depends on the number of steps: float32\[1\] becomes float32\[2\]"),
        (WINDOWS.replace("[7] x", "[7] x, bool c").replace("n, yes", "n, c"), "Loop.*depends on the data"),
        (BRANCH.replace("float[3] {1, 2, 3}", "float[1, 2] {1, 2}"), r"If.*32\[3\] and the other float32\[1x2\]"),
    ],
)
def test_shapes_that_depend_on_the_data_are_refused(text, reason, tmp_path):
    with pytest.raises(Unsupported, match=reason):
        load(parse(text), tmp_path)
