"""Building formulas, and which of them run in vector registers."""

from collections.abc import Sequence

from nnc.ir import BOOL, FLOAT32, DType, Node, Value
from nnc.ops import Cast, Formula, Function, Literal, Pointwise, Step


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
    """Whether everything in their formula is float32, but for masks that go from a comparison to a select."""
    operands = operands_of(nodes)

    def step(op: Pointwise, arguments: list[DType | None]) -> DType | None:
        dtypes = [dtype for dtype in arguments if dtype is not None]
        if isinstance(op, Cast) or len(dtypes) < len(arguments) or dtypes[-1] != FLOAT32:
            return None
        return BOOL if isinstance(op, Function) and op.is_predicate else FLOAT32

    def given(x: Value | Literal) -> DType | None:
        return FLOAT32 if x.dtype == FLOAT32 else None

    result = formula_of(nodes, operands).trace([given(value) for value in operands], given, step)
    return result is not None and result == FLOAT32


def _non_literals(node: Node) -> Sequence[Value]:
    """A constant of one element is a literal, unless the result takes its rank from it."""
    tensors = [value for value in node.inputs if value.data is None or value.size != 1]
    keeps_shape = tensors and max(value.rank for value in tensors) == node.output.rank
    return tensors if keeps_shape else node.inputs
