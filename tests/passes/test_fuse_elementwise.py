from functools import reduce

import pytest

from nnc import ops
from nnc.passes.fusion import fuse_elementwise
from tests.support.graphs import assert_equivalent, checked, graph_of, kinds, noise, tensor

X = tensor(3, 4)


def formulas(*results):
    """The operators of each loop."""
    nodes = checked(fuse_elementwise, *results).nodes
    loops = (node.op for node in nodes if isinstance(node.op, ops.Pointwise))
    return [" ".join(str(s.op.kind) for s in op.steps) if isinstance(op, ops.Formula) else op.kind for op in loops]


@pytest.mark.parametrize("activation", [ops.relu, ops.hard_swish, ops.gelu, ops.elu, ops.softplus])
def test_activation_is_one_loop_over_one_operand(activation):
    graph = checked(fuse_elementwise, activation(X))
    assert (kinds(graph), graph.nodes[0].op.arity) == ("Formula", 1)


def test_lone_operator_without_scalars_stays():
    assert kinds(checked(fuse_elementwise, ops.Add(X, noise(4)))) == "Add"


def test_scalar_that_gives_the_rank_is_no_literal():
    assert formulas(ops.Neg(ops.Add(X, noise(1, 1, 1)))) == ["Add Neg"]


def test_nothing_is_computed_twice():
    shared = ops.Exp(ops.Neg(X))
    assert formulas(ops.relu(shared), ops.Tanh(shared)) == ["Neg Exp", "Max", "Tanh"]
    assert formulas(ops.Mul(X, ops.Sigmoid(tensor(4, name="gate")))) == ["Sigmoid", "Mul"]


def test_scalar_steps_stay_out_of_vector_loops():
    pixels = ops.Cast("f4")(ops.Add(tensor(3, 4, dtype="u1"), 1))
    assert formulas(ops.Tanh(ops.Mul(pixels, 0.5))) == ["Add", "Cast Mul Tanh"]
    assert formulas(ops.Less(ops.Exp(X), 1)) == ["Exp", "Less"]
    assert formulas(ops.Where(tensor(3, 4, dtype=bool, name="mask"), ops.Exp(X), 0)) == ["Exp", "Select"]


def test_formulas_stay_small():
    wide = reduce(ops.Add, (tensor(4, name=f"x{k}") for k in range(20)))
    long = reduce(lambda x, _: ops.elu(x), range(25), X)
    after = fuse_elementwise(before := graph_of(wide, long))
    assert_equivalent(before, after)
    loops = [node.op for node in after.nodes if isinstance(node.op, ops.Pointwise)]
    assert len(loops) == 3 + 3
    assert max(op.arity for op in loops) == 8 and max(len(op.steps) for op in loops) == 40
