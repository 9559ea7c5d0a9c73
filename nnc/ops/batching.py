"""Computing for all the steps of a loop at once. A stack has a value's rows for every step, along a new first axis."""

from collections.abc import Iterable, Mapping

from nnc.ir import Node, Value, most
from nnc.ops.elementwise import Pointwise
from nnc.ops.linear import Conv, MatMul
from nnc.ops.movement import Concat, Gather, Reshape, Slice, Transpose
from nnc.ops.shaping import broadcast_to, reshape, transpose
from nnc.ops.span import Span


def stack_all(nodes: Iterable[Node], stacks: Mapping[Value, Value], varying: Iterable[Value]) -> dict[Value, Value]:
    """`stacks`, with those of the nodes' results that follow from them. `varying` placeholders have none."""
    found, unknown = dict(stacks), set(varying) - set(stacks)
    for node in nodes:
        if unknown.isdisjoint(node.inputs) and (stack := _stack(node, found)):
            found[node.output] = stack
        else:
            unknown.update(node.outputs)
    return found


def _stack(node: Node, stacks: Mapping[Value, Value]) -> Value | None:
    """An operand without a stack is the same at every step."""
    op, given = node.op, [stacks.get(x) for x in node.inputs]
    steps, first = next(stack.shape[0] for stack in given if stack), given[0]
    if len(node.outputs) > 1 or most(steps * node.output.size) > _most_elements(given):
        return None
    shape = node.output.shape

    def aligned(x: Value) -> Value:
        return reshape(stacks[x], (steps, *(1,) * (len(shape) - x.rank), *x.shape)) if x in stacks else x

    if isinstance(op, Pointwise):
        return node.rebuilt(*map(aligned, node.inputs))
    if isinstance(op, Concat):
        return node.rebuilt(*(broadcast_to(aligned(x), (steps, *x.shape)) for x in node.inputs), op=Concat(op.axis + 1))
    if isinstance(op, Gather) and not first:
        picked = node.rebuilt(node.inputs[0], stacks[node.inputs[1]])
        return transpose(picked, (op.axis, *(axis for axis in range(picked.rank) if axis != op.axis)))
    if not first or any(given[1:]):
        return None
    if isinstance(op, Reshape):
        return reshape(first, (steps, *shape))
    if isinstance(op, Slice):
        return node.rebuilt(first, op=Slice((Span(0, steps), *op.spans)))
    if isinstance(op, Transpose):
        return node.rebuilt(first, op=Transpose((0, *(axis + 1 for axis in op.permutation))))
    if is_product(node):
        merged = reshape(first, (steps * first.shape[1], *first.shape[2:]))
        return reshape(node.rebuilt(merged, *node.inputs[1:]), (steps, *shape))
    return None


def is_product(node: Node) -> bool:
    """Whether the node multiplies the rows of its first operand by one matrix."""
    if isinstance(node.op, Conv):
        return node.op.window.is_pointwise
    return isinstance(node.op, MatMul) and node.inputs[1].rank == 2


def _most_elements(stacks: Iterable[Value | None]) -> int:
    """A stack may be larger than those that it is computed from only while it is small."""
    return max(2**22, *(most(stack.size) for stack in stacks if stack))
