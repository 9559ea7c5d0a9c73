"""Branches, functions and sequences, all of which import resolves away."""

import numpy as np
import pytest

from nnc.errors import InvalidModel, Unsupported
from tests.support.onnx_models import assert_matches_onnx_runtime, floats, interpret, load, parse

X = floats(2, 5)
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'

BRANCHES = """g (float[2,5] x, bool outer, bool inner) => (y) {
    negated = Neg(x)
    y = If (outer) <
        then_branch = a () => (r) { r = If (inner) <
            then_branch = b () => (s) <float two = {2}> { s = Mul(negated, two) },
            else_branch = c () => (t) { [bad] t = StringNormalizer(x) }> },
        else_branch = d () => (e) { e = Identity(x) }>
}"""


@pytest.mark.parametrize(("outer", "factor"), [(True, -2), (False, 1)])
def test_only_the_live_branch_is_imported(outer, factor, tmp_path):
    (y,) = interpret(parse(BRANCHES), [X], tmp_path, constants={"outer": outer, "inner": True})
    np.testing.assert_array_equal(y, X * factor)


def test_a_problem_in_a_branch_names_its_own_node(tmp_path):
    with pytest.raises(Unsupported, match=r"StringNormalizer \(opset 18\), node 'bad'"):
        load(parse(BRANCHES), tmp_path, constants={"outer": True, "inner": False})


def test_a_condition_on_the_data_needs_both_branches(tmp_path):
    with pytest.raises(Unsupported, match=r"StringNormalizer \(opset 18\), node 'bad'"):
        load(parse(BRANCHES), tmp_path)


def test_functions_take_attributes_defaults_and_omitted_inputs(tmp_path):
    model = parse(f"""g (float[2,5] x) => (a, b, c) <float top = {{0.5}}> {{
        a = local.Leak <slope = 0.5> (x, top)
        b = local.Leak(x)
        c = local.Outer <passed = 0.125> (x)
    }}
    {LOCAL} Leak <slope: float = 0.25> (x, high) => (y) {{
        a = LeakyRelu <alpha: float = @slope> (x)
        y = Clip(a, , high)
    }}
    {LOCAL} Outer <passed> (p) => (q) {{ q = local.Leak <slope: float = @passed> (p) }}""")
    leaks = [np.where(X < 0, X * slope, X) for slope in (0.5, 0.25, 0.125)]
    np.testing.assert_array_equal(interpret(model, [X], tmp_path), [np.minimum(leaks[0], 0.5), *leaks[1:]])


def test_a_function_keeps_its_tensor_names_to_itself(tmp_path):
    model = parse(f"""g (float[2,5] x) => (y) {{ [call] t = local.F(x) y = Relu(t) }}
    {LOCAL} F (p) => (q) {{ y = Neg(p) [last] q = Exp(y) }}""")
    named = [(node.name, node.output.name) for node in load(model, tmp_path).nodes]
    assert named[:3] == [("call/y", ""), ("call/last", "t"), ("y", "y")]


def test_an_unused_output_of_a_function_need_not_be_supported(tmp_path):
    model = parse(f"""g (float[2,5] x) => (y) {{ y = local.F(x) }}
    {LOCAL} F (p) => (q, r) {{ q = Neg(p) r = NonZero(p) }}""")
    np.testing.assert_array_equal(interpret(model, [X], tmp_path), [-X])


def test_a_recursive_function_is_refused(tmp_path):
    model = parse(f"""g (float[2,5] x) => (y) {{ y = local.F(x) }}
    {LOCAL} F (p) => (q) {{ t = local.F(p) q = local.F(t) }}""")
    with pytest.raises(InvalidModel, match="calls itself"):
        load(model, tmp_path)


def test_attention_expands_to_its_definition(tmp_path):
    text = "g (float[1,4,3,8] q, float[1,2,3,8] kv) => (y) { y = Attention <is_causal = 1> (q, kv, kv) }"
    assert_matches_onnx_runtime(parse(text, 23), {"q": floats(1, 4, 3, 8), "kv": floats(1, 2, 3, 8)}, tmp_path)


def test_sequences_are_unrolled(tmp_path):
    model = parse("""g (float[2,5] x) => (last, joined, stacked, count) <int64 two = {2}, int64 end = {-1}> {
        parts = SplitToSequence <axis = 1> (x, two)
        last = SequenceAt(parts, end)
        fewer = SequenceErase(parts)
        more = SequenceInsert(fewer, last, end)
        joined = ConcatFromSequence <axis = -1> (more)
        columns = SplitToSequence <axis = 1, keepdims = 0> (x)
        stacked = ConcatFromSequence <axis = 0, new_axis = 1> (columns)
        count = SequenceLength(columns)
    }""")
    assert_matches_onnx_runtime(model, {"x": X}, tmp_path)


@pytest.mark.parametrize("nodes", ["y = SequenceConstruct(x)", "s = SequenceConstruct(x) y = Not(s)"])
def test_a_sequence_cannot_pass_for_a_tensor(nodes, tmp_path):
    with pytest.raises(Unsupported, match="is a sequence"):
        load(parse(f"g (float[2,5] x) => (y) {{ {nodes} }}"), tmp_path)
