"""Branches, loops and operators that hand values on."""

from collections.abc import Sequence

from nnc import ops
from nnc.importers.control import Body, run_branch, run_while
from nnc.importers.source import Converter
from nnc.ir import INT64, Value, constant

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
BRANCHING = ("Case", "If", "StatelessCase", "StatelessIf")
LOOPS = ("StatelessWhile", "While")
SWITCHES = ("RefSwitch", "Switch")
# Each with the operator that computes the variable's new value.
ASSIGNMENTS = {
    "AssignVariableOp": "Identity",
    "AssignAddVariableOp": "AddV2",
    "AssignSubVariableOp": "Sub",
    "ResourceStridedSliceAssign": "TensorStridedSliceUpdate",
    **{f"ResourceScatterNd{kind}": f"TensorScatter{kind}" for kind in ("Add", "Max", "Min", "Sub", "Update")},
}
FLOW = (*ASSIGNMENTS, *BRANCHING, *LOOPS, *SWITCHES, "Enter", "Exit", "LoopCond", "Merge", "NextIteration")
VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
# Their outputs after the first are for the gradient.
WITH_BYPRODUCTS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "Merge")


def with_bodies(op: str, bodies: Sequence[Body]) -> Converter:
    if op in LOOPS:
        return lambda *operands: run_while(_holds(bodies[0]), bodies[1], operands)
    if op.endswith("If"):
        return lambda condition, *operands: run_branch(_truth(condition), operands, *bodies)
    return lambda index, *operands: _case(index, bodies, 0)(operands)


def _truth(condition: Value) -> Value:
    """Anything but a scalar is true unless it is empty."""
    return ops.Less(0, constant(condition.size, INT64)) if condition.rank else condition


def _holds(condition: Body) -> Body:
    return lambda operands: [_truth(condition(operands)[0])]


def _case(index: Value, bodies: Sequence[Body], first: int) -> Body:
    """The last branch is the default."""
    if first == len(bodies) - 1:
        return bodies[first]
    return lambda operands: run_branch(
        ops.Equal(index, first), operands, bodies[first], _case(index, bodies, first + 1)
    )


CONVERTERS: dict[str, Converter] = {
    "Assert": lambda: constant(True),
    "NoOp": lambda: constant(True),
    "CheckNumerics": lambda x, *, message: x,
    "EnsureShape": lambda x, *, shape: x,
    "Identity": lambda x: x,
    "PlaceholderWithDefault": lambda x, *, shape: x,
    "PreventGradient": lambda x, *, message: x,
    "Snapshot": lambda x: x,
    "StopGradient": lambda x: x,
    "ReadVariableOp": lambda variable, *, dtype: variable,
}
