"""A graph as text, one node to a line."""

from textwrap import indent

from nnc.ir.builder import Output
from nnc.ir.graph import Graph
from nnc.ir.nested import bodies_of
from nnc.ir.node import Value

_LARGEST_SHOWN_CONSTANT = 4


def format_graph(graph: Graph) -> str:
    numbers: dict[Value, int] = {}

    def define(value: Value) -> str:
        numbers[value] = len(numbers)
        return f"%{numbers[value]}: {value.type}"

    def use(value: Value) -> str:
        if value.data is None:
            return f"%{numbers[value]}"
        return str(value.data if value.size <= _LARGEST_SHOWN_CONSTANT else value.type).replace("\n", "")

    lines = [
        f"{define(value)} = {'input' if value in graph.inputs else 'state'} {value.name!r}" for value in graph.arguments
    ]
    for node in graph.nodes:
        operands = ", ".join(map(use, node.inputs))
        if isinstance(node.op, Output):
            role = "output" if node.output in graph.outputs else "next state"
            lines.append(f"{role} {node.output.name!r} = {operands}")
        else:
            line = f"{', '.join(map(define, node.outputs))} = {node.op}({operands})"
            lines.append(f"{line}  # {node.name!r}" if node.name else line)
            for number, body in enumerate(bodies_of(node)):
                lines += [f"  body {number}:", indent(format_graph(body), "    ")]
    return "\n".join(lines)
