import pytest

from nnc import ops
from nnc.passes.matching import producer
from nnc.passes.rewrite import apply_rules, rewrite
from tests.support.graphs import graph_of, kinds, tensor


@rewrite(ops.Sub)
def subtract_by_adding(node):
    return ops.Add(node.inputs[0], ops.Neg(node.inputs[1]))


@rewrite(ops.Neg)
def cancel_negations(node):
    return inner.inputs[0] if (inner := producer(node.inputs[0], ops.Neg)) else None


def test_rules_apply_to_what_rules_built_and_keep_the_layer_name():
    x = tensor(2)
    before = graph_of(ops.Sub(x, ops.Neg(x), name="layer"))
    after = apply_rules(before, [cancel_negations, subtract_by_adding])
    assert (kinds(before), kinds(after), after.nodes[0].name) == ("Neg Sub", "Add", "layer")


def test_rule_may_not_change_a_type():
    with pytest.raises(AssertionError, match=r"float32\[2\] into int32\[2\]"):
        apply_rules(graph_of(ops.Neg(tensor(2))), [rewrite(ops.Neg)(lambda node: ops.Cast("i4")(*node.inputs))])
