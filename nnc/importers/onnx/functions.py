"""Calls of functions, the model's own or those by which ONNX defines an operator. A call is replaced by the body."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, ValueInfoProto, helper
from onnx.defs import OpSchema

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.onnx.layers import NodeLayer, domain_of, stated_attributes, subgraphs
from nnc.importers.source import Converter
from nnc.ir import Value, limits
from nnc.ops import require

Callee = tuple[str, str, str]  # A function's domain, name and overload.
Operands = Sequence[Value | None]
Inliner = Callable[[GraphProto, Mapping[str, int], NodeLayer, Mapping[str, Value]], list[Value]]


def formals(function: FunctionProto | OpSchema) -> tuple[Collection[str], Mapping[str, AttributeProto]]:
    """The names of a function's attributes, and their defaults."""
    if isinstance(function, OpSchema):
        attributes = function.attributes
        return attributes.keys(), {name: a.default_value for name, a in attributes.items() if a.default_value.type}
    defaults = {attribute.name: attribute for attribute in function.attribute_proto}
    return {*function.attribute, *defaults}, defaults


def converter(
    call: NodeProto,
    define: Callable[[Operands], FunctionProto],
    inline: Inliner,
    attribute_names: Collection[str],
    defaults: Mapping[str, AttributeProto],
) -> Converter:
    if unknown := [attribute.name for attribute in stated_attributes(call) if attribute.name not in attribute_names]:
        raise Unsupported(f"the function has no attribute {', '.join(map(repr, unknown))}")

    def expand(*operands: Value | None, layer: NodeLayer, **_: Any) -> list[Value]:
        operands = operands[: len(call.input)]
        function = define(operands)
        require(len(operands) <= len(function.input), f"the function takes only {len(function.input)} inputs")
        given = {name: value for name, value in zip(function.input, operands, strict=False) if value is not None}
        wanted = [name for name, outer in zip(function.output, call.output, strict=False) if outer]
        body = GraphProto(node=function.node, output=[ValueInfoProto(name=name) for name in wanted])
        _bind(body, {**defaults, **{a.name: a for a in call.attribute}}, omitted=set(function.input) - set(given))
        results = inline(body, {domain_of(opset): opset.version for opset in function.opset_import}, layer, given)
        by_name = dict(zip(wanted, results, strict=True))
        return [by_name.get(name, results[0]) for name in function.output]

    return expand


def check_expansion(graph: GraphProto, local: Mapping[Callee, FunctionProto]) -> None:
    """Refuses calls that multiply without bound. ONNX's shape inference, which nothing can stop, follows them too."""
    sizes: dict[Callee, int] = {}

    def size(nodes: Iterable[NodeProto], depth: int) -> int:
        limits.require_depth(depth)
        total = 0
        for node in nodes:
            if (name := callee(node)) in local and name not in sizes:
                sizes[name] = 0  # A recursive call is refused where it is translated.
                sizes[name] = size(local[name].node, depth + 1)
            total += 1 + sizes.get(name, 0) + sum(size(body.node, depth + 1) for body in subgraphs(node))
        return total

    if local:
        limits.require_steps(size(graph.node, 0))


def callee(node: NodeProto) -> Callee:
    return domain_of(node), node.op_type, node.overload


def function_versions(schema: OpSchema) -> list[int]:
    """The opsets in which ONNX spells out this operator."""
    return sorted({*schema.function_opset_versions, *schema.context_dependent_function_opset_versions})  # type: ignore[attr-defined]


def definition(schema: OpSchema, opset: int, call: NodeProto, operands: Operands) -> FunctionProto:
    versions = function_versions(schema)
    version = max((v for v in versions if v <= opset), default=versions[0])
    native: Any = schema  # The bindings' stubs lack these methods.
    function = FunctionProto()
    if version in native.function_opset_versions:
        function.ParseFromString(native.get_function_with_opset_version(version))
        return function
    types = [_type_proto(operand).SerializeToString() for operand in operands]
    try:
        encoded = native.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
    except Exception as refusal:  # ONNX raises its own types, which share no other base.
        raise InvalidModel(f"its operands or attributes do not fit the operator: {refusal}") from None
    function.ParseFromString(encoded)
    require(len(function.node) > 0, "its operands or attributes do not fit the operator")
    return function


def _type_proto(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    shape = [n if isinstance(n, int) else str(n) for n in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _bind(body: GraphProto, arguments: Mapping[str, AttributeProto], omitted: Collection[str]) -> None:
    """Put the call's attributes where the body refers to them, and omit the inputs that the call omits."""
    for node in body.node:
        for graph in subgraphs(node):
            _bind(graph, arguments, omitted)
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for position, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in arguments:
                name = attribute.name
                attribute.CopyFrom(arguments[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[position]
