"""Which ONNX operators nnc compiles, by which means, and why it refuses the rest."""

from collections.abc import Mapping

from onnx import NodeProto, defs
from onnx.defs import OpSchema

from nnc.errors import InvalidModel, Unsupported
from nnc.importers import refusals
from nnc.importers.onnx.functions import function_versions
from nnc.importers.onnx.layers import domain_of
from nnc.importers.onnx.operators import CONVERTERS, classical, low_bit, microsoft
from nnc.importers.onnx.operators.unofficial import FUSIONS, WITHDRAWN
from nnc.importers.source import Converter

# A later opset may give an operator a meaning that its converter does not know.
NEWEST_OPSET = 29

_OPERATORS_BY_REASON = {
    "nnc has no sequences as inputs or outputs": "SequenceMap",
    "nnc has no tensors of fewer than 8 bits": "DequantizePacked",
    "it works on strings": "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer",
    "nnc has no optional values": "Optional OptionalGetElement OptionalHasElement",
}
_REFUSALS = {name: reason for reason, names in _OPERATORS_BY_REASON.items() for name in names.split()}


def supported_operators() -> list[str]:
    """The operators of the default domain that have a converter, or that ONNX spells out in those that do."""
    spelled_out = {schema.name for schema in defs.get_all_schemas() if not schema.domain and function_versions(schema)}
    return sorted({*CONVERTERS, *WITHDRAWN, *spelled_out} - set(_REFUSALS))


def unofficial_converter(node: NodeProto, opsets: Mapping[str, int]) -> Converter | None:
    """For an operator that ONNX's default domain does not define, but ONNX Runtime does."""
    if domain_of(node) == classical.DOMAIN:
        return classical.converter_for(node.op_type, opsets.get(classical.DOMAIN, 0))
    if domain_of(node) == microsoft.DOMAIN:
        return (microsoft.CONVERTERS | low_bit.CONVERTERS).get(node.op_type) or FUSIONS.get(node.op_type)
    if domain_of(node) or node.op_type not in WITHDRAWN or not 0 < opsets.get("", 0) <= NEWEST_OPSET:
        return None
    return None if defs.has(node.op_type, opsets[""]) else WITHDRAWN[node.op_type]


def schema_of(node: NodeProto, opsets: Mapping[str, int]) -> OpSchema:
    if domain_of(node):
        raise Unsupported(*refusals.NO_KERNEL)
    if (opset := opsets.get("", 0)) < 1:
        raise InvalidModel("the model does not say which ONNX opset it uses")
    if opset > defs.onnx_opset_version():
        hint = f"upgrade the onnx package, or export the model with opset {defs.onnx_opset_version()}"
        raise Unsupported("the installed onnx package does not know this opset", hint)
    try:
        schema = defs.get_schema(node.op_type, opset)
    except defs.SchemaError:
        raise Unsupported("this opset has no such operator", refusals.NO_KERNEL[1]) from None
    if schema.since_version > NEWEST_OPSET:
        raise Unsupported("this version of it is newer than nnc", f"export the model with opset {NEWEST_OPSET}")
    return schema


def direct_converter(schema: OpSchema, opset: int, node: NodeProto) -> Converter | None:
    """None if the operator is to be expanded as a function."""
    if schema.name == "Attention" and any(node.output[3:]):  # Its kernel never stores the scores.
        return None
    versions = CONVERTERS.get(schema.name, {})
    if since := max((version for version in versions if version <= opset), default=None):
        return versions[since]
    if schema.name in _REFUSALS or not function_versions(schema):
        raise Unsupported(_REFUSALS.get(schema.name, "nnc has no implementation of it"))
    return None
