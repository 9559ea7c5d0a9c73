"""ONNX nodes as layers, and the check of a node against its operator's schema."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, SupportsInt, cast

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
)
from onnx.defs import OpSchema

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers import operands
from nnc.importers.source import Declaration, Layer
from nnc.ir import BOOL, Array, Value
from nnc.ops import require

# The field that holds each type of attribute. The first files did not state the type.
_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.GRAPH: "g",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
}


class Scope(Protocol):
    """What a converter may ask of the graph that its layer is in."""

    def declaration(self, tensor: str) -> Declaration: ...
    def read(self, tensor: TensorProto | SparseTensorProto) -> Array: ...
    def inline_body(
        self, graph: GraphProto, arguments: Sequence[Value], captured: Mapping[str, Value]
    ) -> list[Value]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeLayer(Layer):
    """Its inputs are the node's own, and then the outer tensors that its subgraphs read."""

    node: NodeProto
    scope: Scope


def domain_of(proto: NodeProto | FunctionProto | OperatorSetIdProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def checked_names(names: Iterable[str]) -> tuple[str, ...]:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    checked = tuple(names)
    if not all(isinstance(name, str) for name in checked):
        raise InvalidModel("the file is damaged: it holds a name that is not text", "download or export it again")
    return checked


def stated_attributes(node: NodeProto) -> list[AttributeProto]:
    """Without an early hint on memory reuse and tools' private notes, which have no bearing on the result."""
    checked_names(attribute.name for attribute in node.attribute)
    return [a for a in node.attribute if a.name != "consumed_inputs" and not a.name.startswith("__")]


def attribute_value(attribute: AttributeProto) -> Any:
    """None for the types that no operator of nnc takes."""
    field = _field(attribute)
    if field == "s":
        return attribute.s.decode(errors="replace")
    if field in ("floats", "ints", "strings"):
        return tuple(getattr(attribute, field))
    return getattr(attribute, field, None)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def captured_names(node: NodeProto) -> list[str]:
    captured: dict[str, None] = {}
    for graph in subgraphs(node):
        own = {"", *(tensor.name for tensor in (*graph.input, *graph.initializer))}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in (*inner.input, *captured_names(inner))]
        captured |= {name: None for name in (*read, *(output.name for output in graph.output)) if name not in own}
    return list(captured)


def check_node(node: NodeProto, schema: OpSchema) -> None:
    stated = {attribute.name: attribute for attribute in node.attribute}
    require(len(stated) == len(node.attribute), "it states an attribute twice")
    for name, formal in schema.attributes.items():
        if name in stated:
            expected = int(cast(SupportsInt, formal.type))
            fits = _field(stated[name]) == _FIELDS.get(expected, "")
            require(
                fits, f"its attribute {name!r} must be of type {AttributeProto.AttributeType.Name(expected).lower()}"
            )
        else:
            require(not formal.required or name == "consumed_inputs", f"its attribute {name!r} is missing")
    require(len(node.input) <= schema.max_input, f"it takes at most {schema.max_input} inputs, not {len(node.input)}")
    for position in range(max(len(node.input), schema.min_input)):
        operand = schema.inputs[min(position, len(schema.inputs) - 1)]
        # Exporters omit these in opset 11 too, where they should be empty tensors.
        optional = operand.option == OpSchema.FormalParameterOption.Optional or (
            schema.name == "Resize" and position > 0
        )
        require(optional or any(node.input[position : position + 1]), f"its input {operand.name!r} is missing")


def _field(attribute: AttributeProto) -> str:
    if attribute.type != AttributeProto.UNDEFINED:
        return _FIELDS.get(attribute.type, "")
    return next((field.name for field, _ in attribute.ListFields() if field.name in _FIELDS.values()), "")


@dataclass(frozen=True, eq=False, kw_only=True)
class MaskedFill(NodeLayer):
    """`x[mask] = value`, which PyTorch exports as a scatter to the mask's NonZero, whose shape varies.

    Its inputs are x, the mask and the value. It becomes one `Where`, which fuses; the scatter would take a dozen
    kernel calls and give a model of fixed shapes a run-time size.
    """


def as_masked_fill(layer: NodeLayer, producers: Mapping[str, NodeProto], is_scalar: Callable[[str], bool]) -> NodeLayer:
    """The layer itself, unless it is such a scatter."""

    def operand(tensor: str, operator: str, **allowed: object) -> str:
        """The first input of the tensor's producer, if that is this operator. Otherwise nothing."""
        node = producers.get(tensor)
        if node is None or node.op_type != operator or domain_of(node) or not node.input or not tensor:
            return ""
        return node.input[0] if all(attribute_value(a) == allowed.get(a.name) for a in node.attribute) else ""

    if len(layer.inputs) != 3 or len(layer.outputs) != 1 or not operand(*layer.outputs, "ScatterND", reduction="none"):
        return layer
    x, places, updates = layer.inputs
    mask = operand(operand(places, "Transpose", perm=(1, 0)), "NonZero")
    value = operand(operand(updates, "Reshape", allowzero=0) or updates, "Expand")
    if not (mask and value and is_scalar(value)):
        return layer
    return MaskedFill(layer.kind, layer.name, (x, mask, value), layer.outputs, node=layer.node, scope=layer.scope)


def masked_fill(x: Value, mask: Value, value: Value) -> Value:
    if mask.shape != x.shape[: mask.rank]:
        raise Unsupported(f"its mask {mask.type} does not cover {x.type}")
    return ops.Where(operands.with_rank(operands.cast(mask, BOOL), x.rank), ops.reshape(value, ()), x)
