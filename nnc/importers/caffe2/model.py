"""A Caffe2 model as named tensors and layers: the init net's, and then the predict net's."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from nnc.errors import Error, InvalidModel
from nnc.importers import protobuf, refusals
from nnc.importers.caffe2.operators import CONVERTERS
from nnc.importers.source import BlobModel, Converter, Declaration, Layer
from nnc.ir import INT32

# Text is parsed strictly, so the fields that only say where and how to run are here too.
_MESSAGES = {
    "Net": """string name = 1; repeated Operator op = 2; string type = 3; int32 num_workers = 4;
        Device device_option = 5; repeated Argument arg = 6; repeated string external_input = 7;
        repeated string external_output = 8;""",
    "Operator": """repeated string input = 1; repeated string output = 2; string name = 3; string type = 4;
        repeated Argument arg = 5; Device device_option = 6; string engine = 7; repeated string control_input = 8;
        bool is_gradient_op = 9; string debug_info = 10; string domain = 11; int64 op_version = 12;""",
    "Argument": """string name = 1; float f = 2; int64 i = 3; bytes s = 4; repeated float floats = 5;
        repeated int64 ints = 6; repeated bytes strings = 7; Net n = 8; repeated Net nets = 9;""",
    # cuda_gpu_id is device_id's earlier name, which only text shows.
    "Device": """int32 device_type = 1; int32 device_id = 2; uint32 random_seed = 3; string node_name = 4;
        int32 numa_node_id = 5; repeated string extra_info = 6; int32 cuda_gpu_id = 1000;""",
}

# They choose among implementations of the same function.
_TUNING = {
    *("algo", "convolution_transform_strategy", "cudnn_exhaustive_search", "cudnn_state", "deterministic"),
    *("enable_tensor_core", "exhaustive_search", "float16_compute", "force_algo", "force_algo_dgrad"),
    *("force_algo_fwd", "force_algo_wgrad", "shared_buffer", "use_cudnn", "ws_nbytes_limit"),
}
# Caffe2's model helpers give these to operators that have no use for them, too.
_NET_ARGUMENTS = ("is_test", "order")
# Their inputs after the first are weights.
_TRAINED = {
    *("AffineChannel", "Conv", "Conv1D", "Conv2D", "Conv3D", "ConvTranspose", "FC", "GroupNorm", "InstanceNorm"),
    *("LayerNorm", "PRelu", "SpatialBN"),
}
# Their outputs after the first are for the gradient.
_WITH_BYPRODUCTS = {"Concat", "DepthConcat", "Dropout", "GroupNorm", "InstanceNorm", "LayerNorm", "LRN"}
_REASONS: refusals.Reasons = {
    ("nnc reads no recurrent layers in this format", "convert the net to ONNX"): "Recurrent* LSTM* GRU*",
    refusals.QUANTIZED: "Int8*",
    refusals.RANDOM: "GaussianFill MSRAFill Uniform*Fill XavierFill PackedInt8BGRANHWCToNCHWCStylizerPreprocess",
    refusals.READS_DATA: "ImageInput TensorProtosDBInput DequeueBlobs",
    refusals.TRAINING: "*Gradient *Loss Accuracy LabelCrossEntropy",
    refusals.DATA_DEPENDENT: "BoxWithNMSLimit GenerateProposals",
    ("control flow is not supported", None): "Do If While",
}


@cache
def net_type() -> Any:
    return protobuf.describe(_MESSAGES)


def read_net(path: Path) -> Any:
    net = protobuf.parse(path, net_type())
    if not net.op or not all(operator.type for operator in net.op):
        raise InvalidModel(f"{path} holds no Caffe2 net", "download or export it again")
    return net


def argument_value(argument: Any) -> Any:
    """Floats, which may be weights, come as an array."""
    for field, value in argument.ListFields():
        if field.name == "floats":
            return np.array(value, np.float32)
        if field.name in ("ints", "strings", "nets"):
            return tuple(value)
        if field.name != "name":
            return protobuf.string(value) if field.name == "s" else value
    return ()


class Caffe2Model(BlobModel):
    def __init__(self, path: Path, weights: Path | None) -> None:
        super().__init__()
        net, fills = read_net(path), [] if weights is None else read_net(weights).op
        if not any(operator.input for operator in net.op):
            raise Error(f"{path.name} is a Caffe2 init net", f"name the predict net, and add --weights {path}")
        unwritten = _read_before_written(net.op)
        parameters = {blob for op in net.op if op.type in _TRAINED for blob in _names(op.input[1:])}
        filled = {blob: fill for fill in fills for blob in _names(fill.output)}
        dummies = _exported_dummies(net, fills)
        if missing := [blob for blob in unwritten if blob in parameters and blob not in filled]:
            if weights is None:
                raise Error(f"{path.name} needs weights", "name the init net with --weights")
            hint = "check that the predict net and the init net belong together"
            raise InvalidModel(f"{weights.name} does not fill the blob {missing[0]!r}", hint)

        # Exporters also fill the input, with a dummy, to make the blob exist.
        declared = dict.fromkeys(blob for blob in (*_names(net.external_input), *unwritten) if blob in unwritten)
        data = [blob for blob in declared if blob not in parameters or blob in dummies]
        first = next(iter(unwritten), None)
        is_dummy = all(blob in filled for blob in data) or (first in filled and filled[first].type == "ConstantFill")
        fed = dummies or ([first] if first and is_dummy else [])
        self.inputs = [blob for blob in data if blob not in filled or blob in fed]
        indices = {blob for op in net.op if op.type in ("BatchGather", "Gather") for blob in _names(op.input[1:])}
        for blob in self.inputs:
            shape = None if blob in dummies else _dummy_shape(filled.get(blob))
            self._declarations[self._write(blob)] = Declaration(shape, INT32 if blob in indices else None)
        for operator in (*(fill for fill in fills if set(self.inputs).isdisjoint(fill.output)), *net.op):
            self._add(operator)

        read = {tensor for layer in self.layers for tensor in layer.inputs}
        old_shapes = {blob for op in net.op if op.type == "Reshape" for blob in _names(op.output[1:])}
        results = dict.fromkeys(blob for op in net.op for blob in _results(op) if blob not in old_shapes)
        # The mobile exporter lists every blob that nothing reads.
        byproducts = {blob for op in net.op for blob in _names(op.output)} - results.keys()
        unwanted = byproducts if dummies else byproducts - old_shapes
        listed = [blob for blob in _names(net.external_output) if blob not in unwanted]
        self.outputs = listed or [blob for blob in results if self._latest[blob] not in read]

    def converter(self, layer: Layer) -> Converter:
        if layer.kind not in CONVERTERS:
            raise refusals.refusal(layer.kind, _REASONS, CONVERTERS)
        return CONVERTERS[layer.kind]

    def _add(self, operator: Any) -> None:
        kind = protobuf.string(operator.type)
        attributes = {protobuf.string(a.name): argument_value(a) for a in operator.arg if a.name not in _TUNING}
        for name in attributes.keys() & _NET_ARGUMENTS:
            if kind in CONVERTERS and name not in inspect.signature(CONVERTERS[kind]).parameters:
                del attributes[name]
        self._append(kind, protobuf.string(operator.name), _names(operator.input), _results(operator), attributes)


def _names(names: Iterable[str | bytes]) -> list[str]:
    return [protobuf.string(name) for name in names]


def _results(operator: Any) -> list[str]:
    return _names(operator.output[:1] if operator.type in _WITH_BYPRODUCTS else operator.output)


def _read_before_written(operators: Iterable[Any]) -> dict[str, None]:
    found: dict[str, None] = {}
    written: set[str] = set()
    for operator in operators:
        found |= dict.fromkeys(blob for blob in _names(operator.input) if blob not in written)
        written.update(_names(operator.output))
    return found


def _exported_dummies(net: Any, fills: Sequence[Any]) -> list[str]:
    """The inputs of a net from the mobile exporter. It lists them first, and fills them last, with a 1x1 zero."""

    def is_dummy(fill: Any) -> bool:
        arguments = {argument.name: argument for argument in fill.arg}
        shape, values = arguments.get("shape"), arguments.get("values")
        return bool(
            fill.type == "GivenTensorFill" and shape and values and (shape.ints, values.floats) == ([1, 1], [0])
        )

    last = {blob for fill in takewhile(is_dummy, reversed(fills)) for blob in _names(fill.output)}
    return list(takewhile(last.__contains__, _names(net.external_input)))


def _dummy_shape(fill: Any) -> tuple[int, ...] | None:
    """Some exporters give the dummy the input's true shape, and the others a single element."""
    shape = next((tuple(a.ints) for a in fill.arg if a.name == "shape"), ()) if fill else ()
    return shape if len(shape) > 1 and prod(shape) > 1 else None
