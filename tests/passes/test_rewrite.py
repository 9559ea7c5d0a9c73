import numpy as np
import pytest

from nnc import ops
from nnc.passes.matching import Number, Var, X, is_op
from nnc.passes.rewrite import apply_rules, rewrite
from tests.support.graphs import graph_of, kinds, tensor


@rewrite(ops.Sub)
def subtract_by_adding(node):
    return ops.Add(node.inputs[0], ops.Neg(node.inputs[1]))


@rewrite(is_op(ops.Neg)(is_op(ops.Neg)(X)))
def cancel_negations(node, x):
    return x


def test_rules_apply_to_what_rules_built_and_keep_the_layer_name():
    x = tensor(2)
    before = graph_of(ops.Sub(x, ops.Neg(x), name="layer"))
    after = apply_rules(before, [cancel_negations, subtract_by_adding])
    assert (kinds(before), kinds(after), after.nodes[0].name) == ("Neg Sub", "Add", "layer")


def test_rule_may_not_change_a_type():
    with pytest.raises(AssertionError, match=r"float32\[2\] into int32\[2\]"):
        apply_rules(graph_of(ops.Neg(tensor(2))), [rewrite(ops.Neg)(lambda node: ops.Cast("i4")(*node.inputs))])


def captures(pattern, value):
    return list(pattern.match(value, {}))


def test_only_commutative_operands_match_in_either_order():
    x = tensor(2)
    assert captures(X * is_op(ops.Sigmoid)(X), ops.Mul(ops.Sigmoid(x), x)) == [{"x": x}]
    assert captures(X - Number("c"), ops.Sub(x, 3)) == [{"x": x, "c": 3}]
    assert not captures(X - Number("c"), ops.Sub(3, x))


def test_a_repeated_name_captures_one_thing():
    x, y = tensor(2, 3), tensor(2, 3, name="y")
    assert not captures(X * is_op(ops.Sigmoid)(X), ops.Mul(x, ops.Sigmoid(y)))
    reduced, rows = is_op(ops.Reduce, op="reduce"), ops.Reduce("max", (0,))
    assert captures(reduced - reduced, ops.Sub(rows(x), rows(y))) == [{"reduce": rows}]
    assert not captures(reduced - reduced, ops.Sub(rows(x), ops.Reduce("min", (0,))(y)))


def test_a_later_operand_can_undo_an_earlier_choice():
    a, b = tensor(2, name="a"), tensor(2, name="b")
    assert captures(X * Var("y") - X, ops.Sub(ops.Mul(a, b), b)) == [{"x": b, "y": a}]


def test_a_number_matches_only_a_constant_of_that_one_element():
    x = tensor(2)
    assert [bool(captures(1 / X, ops.Div(top, x))) for top in (1, 2, np.ones(2, "f4"), x)] == [True] + [False] * 3


def test_a_shared_node_stops_a_rule_that_would_have_to_keep_it():
    rule = rewrite(is_op(ops.Neg)(is_op(ops.Neg, sole_user=True)(X)))(lambda node, x: x)
    inner = ops.Neg(tensor(2), name="inner")
    assert kinds(apply_rules(graph_of(ops.Neg(inner)), [rule])) == ""
    shared = apply_rules(graph_of(ops.Neg(inner), inner), [rule])
    assert kinds(shared) == "Neg Neg"
    assert rule.explain(shared.nodes[1]) == "the result of 'inner' is also needed elsewhere"
