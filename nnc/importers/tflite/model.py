"""A TFLite file as named tensors and layers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnc.errors import InvalidModel
from nnc.importers.source import Converter, Declaration, Layer, SourceModel
from nnc.importers.tf_common.complex import stored
from nnc.importers.tflite.file import OMITTED, ModelFile, builtin_code, items, text
from nnc.importers.tflite.operators import converter_for
from nnc.importers.tflite.operators.elementwise import on_complex_tensors
from nnc.importers.tflite.operators.integer_lstm import IntegerLstm
from nnc.importers.tflite.quantization import on_real_values, quantization_of
from nnc.importers.tflite.schema import BUILTINS, attributes, circle, flexbuffer_attributes, name_of
from nnc.importers.tflite.tensors import COMPLEX_TYPES, declared_shape, element_type, stored_values
from nnc.ir import Value

# The format has no domains. In a custom operator's code, nnc writes this between the name and an ONNX domain.
DOMAIN_MARK = "@onnx:"
_LSTMS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")


class TfliteModel(SourceModel):
    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._names = _unique_names(file)
        self._tensors = {name: file.tensors[index] for index, name in self._names.items()}
        self._custom_layers: set[Layer] = set()
        self.inputs = self._named(file.inputs)
        self.outputs = self._named(file.outputs)
        self.layers = [self._layer(operator) for operator in file.operators]
        self._input_tensors = {name: x for name, x in zip(file.input_names, self.inputs, strict=True) if name}
        self.input_names = {tensor: name for name, tensor in self._input_tensors.items() if name != tensor}
        ports = {name: self._names[index] for name, index in _signature_ports(file)}
        self.ambiguous_names = {
            name: (ports[name], self._names[index])
            for index, table in enumerate(file.tensors)
            if (name := text(table.name)) in ports and (name, index) not in _signature_ports(file)
        }

    def default_outputs(self) -> Sequence[str]:
        return [name or tensor for name, tensor in zip(self._file.output_names, self.outputs, strict=True)]

    def input_tensor(self, name: str) -> str:
        return self._input_tensors.get(name) or self._output_tensor(name) or name

    def output_tensor(self, name: str) -> str:
        return self._output_tensor(name) or self._input_tensors.get(name, name)

    def output_name(self, tensor: str) -> str:
        return self.default_outputs()[self.outputs.index(tensor)] if tensor in self.outputs else tensor

    def declaration(self, tensor: str) -> Declaration:
        if (table := self._tensors.get(tensor)) is None:
            return Declaration()
        shape = declared_shape(table)
        # Older converters write no shape for a computed tensor, which looks just like a scalar's.
        is_known = bool(shape) or table.hasRank or tensor in self.inputs
        return Declaration(shape if is_known else None, element_type(table.type), quantization_of(table))

    def constant(self, tensor: str) -> Value | None:
        if (table := self._tensors.get(tensor)) is None:
            return None
        values = stored_values(table, self._file.data(table))
        return None if values is None else stored(values, name=tensor)

    def converter(self, layer: Layer) -> Converter:
        tables = [self._tensors[name] for name in (*layer.inputs, *layer.outputs) if name]
        converter = converter_for(layer.kind, is_custom=layer in self._custom_layers)
        for table in tables:  # After the operator, whose own refusal says more than its type's.
            if table.type not in COMPLEX_TYPES:
                element_type(table.type)
        _check_omitted_inputs(converter, layer)
        if any(table.type in COMPLEX_TYPES for table in tables):
            is_complex = [bool(name) and self._tensors[name].type in COMPLEX_TYPES for name in layer.inputs]
            return on_complex_tensors(layer.kind, converter, is_complex)
        return self.on_real_values(layer, converter)

    def on_real_values(self, layer: Layer, converter: Converter) -> Converter:
        inputs, outputs = ([self._tensors.get(name) for name in names] for names in (layer.inputs, layer.outputs))
        return on_real_values(layer.kind, converter, inputs, outputs)

    def operator_name(self, layer: Layer) -> tuple[str, str]:
        name, _, domain = layer.kind.partition(DOMAIN_MARK)
        return domain, name

    def plugin_attributes(self, layer: Layer, is_named: Callable[[str], bool]) -> Mapping[str, object]:
        if layer not in self._custom_layers or is_named("custom_options"):
            return layer.attributes
        return flexbuffer_attributes(layer.attributes["custom_options"])

    def _output_tensor(self, name: str) -> str | None:
        names = self._file.output_names
        return self.outputs[names.index(name)] if name and name in names else None

    def _named(self, indices: Any) -> tuple[str, ...]:
        return tuple("" if index == OMITTED else self._names[index] for index in items(indices))

    def _layer(self, operator: Any) -> Layer:
        code = self._file.operator_codes[operator.opcodeIndex]
        builtin = builtin_code(code)
        inputs, outputs = self._named(operator.inputs), self._named(operator.outputs)
        name = next(filter(None, outputs), "")
        if builtin == BUILTINS.CUSTOM:
            options = {"custom_options": self._file.custom_options(operator)}
            layer = Layer(text(code.customCode), name, inputs, outputs, options)
            self._custom_layers.add(layer)
            return layer
        kind = name_of(BUILTINS, builtin)
        given = attributes(kind, operator.builtinOptions) | attributes(kind, operator.builtinOptions2)
        if builtin == BUILTINS.CAST and name:  # Its options are optional; the result's type is what counts.
            given["out_data_type"] = self._tensors[name].type
        if builtin == BUILTINS.MULTINOMIAL and name:
            given["output_dtype"] = element_type(self._tensors[name].type).name
        if builtin == BUILTINS.BITCAST and name:
            given["result_type"] = self._tensors[name].type
        if builtin == BUILTINS.TOPK_V2 and outputs and outputs[-1]:
            given["index_type"] = self._tensors[outputs[-1]].type
        if kind in _LSTMS and inputs and name and self._tensors[name].type == circle.TensorType.TensorType.INT8:
            source, result, *inner = map(self._tensors.get, (inputs[0], name, *self._named(operator.intermediates)))
            return IntegerLstm(kind, name, inputs, outputs, given, source=source, result=result, intermediates=inner)
        return Layer(kind, name, inputs, outputs, given)


def _signature_ports(file: ModelFile) -> list[tuple[str, int]]:
    """Each name of the signature, with its tensor's index. An input and an output may share one."""
    ports = zip(file.input_names + file.output_names, file.inputs + file.outputs, strict=True)
    return [(name, index) for name, index in ports if name]


def _unique_names(file: ModelFile) -> dict[int, str]:
    """By index. Names may be empty or repeat. The signature's names win, then those of the inputs and outputs."""
    originals, ports = [text(tensor.name) for tensor in file.tensors], _signature_ports(file)
    port_names = {name for name, _ in ports}
    reserved = {*originals, *port_names}
    indices: dict[str, int] = {}
    for index in dict.fromkeys([*file.inputs, *file.outputs, *range(len(originals))]):
        name = originals[index]
        if not name or name in indices or (name in port_names and any(n == name and k != index for n, k in ports)):
            while not name or name in reserved:
                name = f"{name or 'tensor'}_{index}"
            reserved.add(name)
        indices[name] = index
    return {index: name for name, index in indices.items()}


def _check_omitted_inputs(converter: Converter, layer: Layer) -> None:
    if all(layer.inputs):
        return
    operands = [p for p in inspect.signature(converter).parameters.values() if p.kind is not p.KEYWORD_ONLY]
    optional = {position for position, operand in enumerate(operands) if operand.default is None}
    if operands and operands[-1].annotation == Value | None:  # It may be `*operands`, and then covers all the rest.
        optional |= set(range(len(operands) - 1, len(layer.inputs)))
    for position, name in enumerate(layer.inputs):
        if not name and position not in optional:
            raise InvalidModel(f"its input {position} is missing")
