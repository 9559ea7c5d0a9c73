"""Building formulas, and which of them run in vector registers."""

from collections.abc import Sequence

from nnc.ir import Node, Value
from nnc.ops import Formula, Literal, Pointwise, Step


def operands_of(nodes: Sequence[Node]) -> list[Value]:
    """What these elementwise nodes read from memory: not each other's results, and not their scalar constants."""
    results = {node.output for node in nodes}
    read = (value for node in nodes for value in _non_literals(node))
    return [value for value in dict.fromkeys(read) if value not in results]


def formula_of(nodes: Sequence[Node], operands: Sequence[Value]) -> Formula:
    """Elementwise nodes, producers first, as one formula over `operands`."""
    steps: list[Step] = []
    registers: dict[Value, int | Literal] = {value: number for number, value in enumerate(operands)}

    def append(op: Pointwise, arguments: list[int | Literal]) -> int | Literal:
        if isinstance(op, Formula):
            return op.trace(arguments, lambda literal: literal, append)
        steps.append(Step(op, tuple(arguments)))
        return len(operands) + len(steps) - 1

    for node in nodes:
        assert isinstance(node.op, Pointwise)
        arguments = [registers[v] if v in registers or v.data is None else Literal.of(v.data) for v in node.inputs]
        registers[node.output] = append(node.op, arguments)
    return Formula(len(operands), tuple(steps))


def is_vectorizable(nodes: Sequence[Node]) -> bool:
    operands = operands_of(nodes)
    return formula_of(nodes, operands).fits_vectors([value.dtype for value in operands])


def _non_literals(node: Node) -> Sequence[Value]:
    """A constant of one element is a literal, unless the result takes its rank from it."""
    tensors = [value for value in node.inputs if value.data is None or value.size != 1]
    keeps_shape = tensors and max(value.rank for value in tensors) == node.output.rank
    return tensors if keeps_shape else node.inputs
