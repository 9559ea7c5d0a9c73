"""What a drawing says about each node, whether the page draws it or Graphviz does."""

from dataclasses import dataclass

from nnc import ops
from nnc.ir import Graph, Nested, Node, Op, Output, Value
from nnc.passes.fusion import formula_of, operands_of
from nnc.units import flops_text

_FAMILIES: dict[str, tuple[type[Op], ...]] = {
    "product": (ops.Filter, ops.MatMul, ops.Attention, ops.Gru, ops.Lstm, ops.Rnn),
    "reduction": (ops.Pool, ops.Reduce, ops.ArgReduce, ops.Softmax, ops.Normalize),
    "elementwise": (ops.Pointwise,),
    "movement": (ops.Reshape, ops.Transpose, ops.Broadcast, ops.Slice, ops.Concat, ops.Pad, ops.Gather),
    "control": (Nested,),
}
_MOST_LISTED = 8
_LARGEST_SHOWN_CONSTANT = 4
_LONGEST_DETAIL = 600


@dataclass(frozen=True)
class Card:
    title: str
    name: str
    result: str
    family: str  # "port", one of _FAMILIES, or "other".
    details: tuple[str, ...]
    sources: tuple[int, ...] = ()  # The earlier cards that it reads.
    node: Node | None = None


def cards_of(graph: Graph) -> list[Card]:
    """One for each argument, and then one for each node."""
    numbers = {value: number for number, value in enumerate(graph.arguments)}
    roles = dict.fromkeys(graph.inputs, "Input") | dict.fromkeys(graph.outputs, "Output")
    cards = [
        Card(roles.get(value, "State"), value.name, str(value.type), "port", (str(value.type),))
        for value in graph.arguments
    ]
    for node in graph.nodes:
        sources = tuple(numbers[value] for value in node.inputs if value in numbers)
        numbers.update(dict.fromkeys(node.outputs, len(cards)))
        result = ", ".join(str(value.type) for value in node.outputs)
        if isinstance(node.op, Output):
            cards.append(Card(roles.get(node.output, "Next state"), node.name, result, "port", (result,), sources))
        else:
            cards.append(Card(title_of(node), node.name, result, family_of(node.op), _details(node), sources, node))
    return cards


def title_of(node: Node) -> str:
    """Such as `Conv 3x3/2 + ReLU`."""
    core = node.op.core if isinstance(node.op, ops.Fused) else node.op
    title = _title(formula_of([node], operands_of([node])) if node.op == ops.Max else node.op)
    if isinstance(core, ops.Conv | ops.IntegerConv) and 1 < core.groups == node.inputs[0].shape[-1]:
        return title.replace(core.kind, "Depthwise", 1)
    return title


def _title(op: Op) -> str:
    if isinstance(op, ops.Fused):
        return f"{_title(op.core)} + {_title(op.epilogue)}"
    if isinstance(op, ops.Formula):
        return ", ".join(dict.fromkeys("ReLU" if _is_relu(step) else step.op.kind for step in op.steps))
    if isinstance(op, ops.Filter | ops.Pool) and op.window.rank:
        strides = op.window.strides[:1] if len(set(op.window.strides)) == 1 else op.window.strides
        stride = "" if strides == (1,) else "/" + "x".join(map(str, strides))
        return f"{op.kind} {'x'.join(map(str, op.window.kernel))}{stride}"
    return "Dense" if isinstance(op, ops.Filter) else op.kind


def _is_relu(step: ops.Step) -> bool:
    return step.op == ops.Max and any(isinstance(x, ops.Literal) and x.array == 0 for x in step.arguments)


def family_of(op: Op) -> str:
    core = op.core if isinstance(op, ops.Fused) else op
    return next((family for family, members in _FAMILIES.items() if isinstance(core, members)), "other")


def visible(text: str) -> str:
    """With an escape for each character that would not show, or would disturb the text around it."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int) -> str:
    """Without its middle: layers' names differ at either end."""
    text, head = visible(text), length // 3
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def _details(node: Node) -> tuple[str, ...]:
    lines = [str(node.op)]
    for verb, values in ("reads", node.inputs), ("gives", node.outputs):
        lines += (f"{verb} {_operand(value)}" for value in values[:_MOST_LISTED])
        lines += [f"and {len(values) - _MOST_LISTED} more"] * (len(values) > _MOST_LISTED)
    lines += [flops_text(node.flops)] * (node.flops > 0)
    return tuple(shortened(line, _LONGEST_DETAIL) for line in lines)


def _operand(value: Value) -> str:
    if value.data is None:
        return f"{value.type} {value.name}".rstrip()
    shown = " ".join(str(value.data).split()) if value.size <= _LARGEST_SHOWN_CONSTANT else "constant"
    return f"{value.type} {shown}"
