"""A Caffe net as named tensors and layers, in its test phase."""

import inspect
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nnc import ops
from nnc.errors import InvalidModel, Unsupported, did_you_mean
from nnc.importers import refusals
from nnc.importers.caffe.caffemodel import Blobs, read_blobs
from nnc.importers.caffe.operators import CONVERTERS
from nnc.importers.caffe.operators.recurrent import Memory
from nnc.importers.caffe.prototxt import Message, read_prototxt, repeated
from nnc.importers.plugins import has_plugin
from nnc.importers.source import BlobModel, Converter, Declaration, Layer
from nnc.ir import FLOAT32, Variable

_NET_FIELDS = {"name", "input", "input_dim", "input_shape", "layer", "layers", "state", "force_backward", "debug_info"}
_STRUCTURE = {"name", "type", "bottom", "top", "include", "exclude"}
_FOR_TRAINING = {"param", "blobs_lr", "weight_decay", "blob_share_mode", "loss_weight", "propagate_down"}
_RULE_FIELDS = {"phase", "min_level", "max_level", "stage", "not_stage"}

# V1 names the types in an enum: INNER_PRODUCT for InnerProduct.
_TYPES_BY_V1_NAME = {kind.upper(): kind for kind in (*CONVERTERS, "Input", "Silence", "Data", "ImageData", "Accuracy")}
# A layer reads the message named after its type, and these.
_OTHER_MESSAGES = {
    "Deconvolution": "convolution",
    "ConvolutionDepthwise": "convolution",
    "DepthwiseConvolution": "convolution",
    "Normalize": "norm",
    "ReLU6": "relu",
    "LSTM": "recurrent",
    "RNN": "recurrent",
}
_REASONS: refusals.Reasons = {
    ("it is a part of a recurrent layer", "use the layer LSTM or RNN"): "LSTMUnit Recurrent",
    refusals.READS_DATA: "*Data *_DATA",
    refusals.TRAINING: "*Loss *_LOSS Accuracy",
    refusals.DATA_DEPENDENT: "Filter Proposal",
    ("it is Python code", None): "Python",
}


class CaffeModel(BlobModel):
    def __init__(self, path: Path, weights: Path | None) -> None:
        super().__init__()
        self.inputs: list[str] = []
        self.unnamed_state: list[Variable] = []
        net = read_prototxt(path, _is_foreign)
        if unknown := sorted(net.keys() - _NET_FIELDS):
            message = f"{path.name} has the field {unknown[0]!r}, which nnc does not know in a Caffe net"
            raise Unsupported(message, did_you_mean(unknown[0], _NET_FIELDS))
        try:
            self._read(net)
        except (AttributeError, TypeError) as fault:  # A number where a message belongs, and the like.
            raise InvalidModel(f"{path.name} has a field of the wrong type ({fault})") from None
        self._weights = weights
        self._blobs = {} if weights is None else read_blobs(weights)
        read = {*self.inputs, *(tensor for layer in self.layers for tensor in layer.inputs)}
        self.outputs = sorted(blob for blob, tensor in self._latest.items() if tensor not in read)  # Caffe's order.

    def converter(self, layer: Layer) -> Converter:
        if layer.kind not in CONVERTERS:
            raise refusals.refusal(layer.kind, _REASONS, CONVERTERS)
        converter = CONVERTERS[layer.kind]
        parameters = inspect.signature(converter).parameters
        for name, value in layer.attributes.items():
            if name in parameters:
                _check_type(name, value, parameters[name])
            elif hint := did_you_mean(name, {*_STRUCTURE, _message_name(layer.kind), *_fields(parameters)}):
                raise Unsupported(f"unsupported attribute {name!r}", hint)
        if "memory" in parameters:
            converter = partial(converter, memory=Memory(layer.name, self.unnamed_state))
        if "blobs" not in parameters:
            return converter
        return partial(converter, blobs=Blobs(layer.name, self._blobs.get(layer.name, ()), self._weights))

    def _read(self, net: Message) -> None:
        dims = repeated(net.get("input_dim"))
        shapes = [{"dim": dims[k : k + 4]} for k in range(0, len(dims), 4)] + repeated(net.get("input_shape"))
        self._declare(_names(net, "input"), shapes)
        for layer in (*repeated(net.get("layers")), *repeated(net.get("layer"))):
            if "layer" in layer:
                raise Unsupported("the prototxt has Caffe's V0 layers", "run Caffe's upgrade_net_proto_text on it")
            if not _is_included(layer, net.get("state", {})):
                continue
            name, kind = str(layer.get("name", "")), layer.get("type")
            ops.require(isinstance(kind, str), f"the layer {name!r} must have one type, by name")
            kind = _known_spelling(kind)
            if kind == "Input":
                shapes = repeated(layer.get("input_param", {}).get("shape"))
                self._declare(_names(layer, "top"), shapes * len(_names(layer, "top")) if len(shapes) == 1 else shapes)
            else:
                self._append(kind, name, _names(layer, "bottom"), _names(layer, "top"), _attributes(kind, layer))

    def _declare(self, names: list[str], shapes: list[Message]) -> None:
        ops.require(len(shapes) in (0, len(names)), f"{len(shapes)} shape(s) do not fit the inputs {names}")
        for k, name in enumerate(names):
            for field in shapes[k].keys() - {"dim"} if shapes else ():
                raise InvalidModel(f"the shape of input {name!r} has the field {field!r}", "its only field is 'dim'")
            dims = repeated(shapes[k].get("dim")) if shapes else None
            ops.require(all(isinstance(n, int) for n in dims or ()), f"the shape of input {name!r} is not of integers")
            self.inputs.append(tensor := self._write(name))
            shape = None if dims is None else tuple(n if n > 0 else None for n in dims)
            self._declarations[tensor] = Declaration(shape, FLOAT32)


def _known_spelling(kind: str) -> str:
    """Letter case counts only where it sets a plugin's type apart."""
    is_v1 = kind.isupper()
    return _TYPES_BY_V1_NAME.get(kind.replace("_", "").upper(), kind) if is_v1 or not has_plugin(kind) else kind


def _message_name(kind: str) -> str:
    return _OTHER_MESSAGES.get(kind, re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", "_", kind).lower()) + "_param"


def _is_foreign(field: str) -> bool:
    """Whether it holds the parameters of a layer that nnc does not know."""
    kind = field.removesuffix("_param")
    return (
        kind != field
        and kind not in _OTHER_MESSAGES.values()
        and kind.replace("_", "").upper() not in _TYPES_BY_V1_NAME
    )


def _fields(parameters: Mapping[str, inspect.Parameter]) -> list[str]:
    return [name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY and name not in ("blobs", "memory")]


def _is_test(phase: Any) -> bool:
    return str(phase).upper() in ("TEST", "1")


def _names(message: Message, field: str) -> list[str]:
    names = repeated(message.get(field))
    ops.require(all(isinstance(name, str) and name for name in names), f"the {field} {names} is not a blob's name")
    return names


def _is_included(layer: Message, state: Message) -> bool:
    stages, level = set(repeated(state.get("stage"))), state.get("level", 0)

    def holds(rule: Message) -> bool:
        ops.require(rule.keys() <= _RULE_FIELDS, f"the layer {layer.get('name')!r} has an unknown rule: {rule}")
        return (
            _is_test(rule.get("phase", "TEST"))
            and rule.get("min_level", level) <= level <= rule.get("max_level", level)
            and stages.issuperset(repeated(rule.get("stage")))
            and stages.isdisjoint(repeated(rule.get("not_stage")))
        )

    if "include" in layer:
        return any(map(holds, repeated(layer["include"])))
    return not any(map(holds, repeated(layer.get("exclude"))))


def _attributes(kind: str, layer: Message) -> Message:
    """The fields of the layer's own parameter message, and any field beside it that could change its meaning."""
    own = {f"{kind.lower()}param", f"{_OTHER_MESSAGES.get(kind)}param"}
    attributes: Message = {}
    for field, value in layer.items():
        if field.replace("_", "") in own and isinstance(value, dict):
            attributes |= {k: v for k, v in value.items() if k != "engine" and not k.endswith("filler")}
        elif field not in _STRUCTURE | _FOR_TRAINING and not (field == "phase" and _is_test(value)):
            attributes[field] = value
    return attributes


def _check_type(name: str, value: Any, parameter: inspect.Parameter) -> None:
    """A converter's signature is the schema of its layer's parameters."""
    fits = {
        bool: value in (False, True),
        int: isinstance(value, int),
        float: isinstance(value, int | float),
    }.get(type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation, True)
    ops.require(fits and name in _fields({name: parameter}), f"its field {name!r} cannot be {value!r}")
