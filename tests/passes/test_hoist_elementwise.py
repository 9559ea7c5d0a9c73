import pytest

from nnc import ops
from nnc.passes.hoist_elementwise import hoist_elementwise
from tests.support.graphs import checked, conv, kinds, tensor

X = tensor(1, 4, 4, 3)
FLAT = ops.reshape(conv(X, 3), (1, 16, 3))


@pytest.mark.parametrize(
    "other",
    [ops.Tanh(tensor(1, 16, 3, name="b")), ops.transpose(ops.Tanh(tensor(1, 3, 16, name="b")), (0, 2, 1))],
    ids=["direct", "moved"],
)
def test_work_between_kernels_of_two_shapes_comes_to_rest(other):
    assert kinds(checked(hoist_elementwise, ops.Add(FLAT, other))).endswith("Add")


def test_work_between_two_reshapes_joins_one_kernel():
    other = ops.reshape(ops.Tanh(tensor(48, name="b")), FLAT.shape)
    assert kinds(checked(hoist_elementwise, ops.Add(FLAT, other))).endswith("Add Reshape")
