"""The operands that say what an operator is to do, unlike the data that it does it to. Real models hold them fixed."""

from collections import Counter
from collections.abc import Iterator

import onnx

from nnc.importers.onnx.layers import captured_names, domain_of

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

# By their positions among each operator's inputs.
PARAMETERS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((f"Reduce{name}" for name in _REDUCTIONS), (1,)),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "ConstantOfShape"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "CumProd", "CumSum", "Expand", "OneHot", "Reshape"), (1,)),
    **dict.fromkeys(("Split", "SplitToSequence", "Squeeze", "Tile", "TopK", "Unpack", "Unsqueeze", "Upsample"), (1,)),
    **dict.fromkeys(("Col2Im", "DFT", "Dropout"), (1, 2)),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}


def parameter_inputs(model: onnx.ModelProto) -> set[str]:
    """The graph's inputs that some node reads as a parameter."""
    read = {node.input[position] for node, position in _parameter_reads(model)}
    return read & {info.name for info in model.graph.input}


def separate_parameters(model: onnx.ModelProto) -> dict[str, str]:
    """Gives each input that is both a parameter and data a copy for the first use. Returns the input behind each."""
    graph, parameters = model.graph, parameter_inputs(model)
    reads = Counter(name for node in graph.node for name in (*node.input, *captured_names(node)))
    reads.update(info.name for info in graph.output)
    reads.subtract(node.input[position] for node, position in _parameter_reads(model))
    stored = {tensor.name for tensor in graph.initializer}
    copies = {name: f"{name} (as a parameter)" for name in parameters - stored if reads[name]}
    graph.input.extend([onnx.ValueInfoProto(name=copies[x.name], type=x.type) for x in graph.input if x.name in copies])
    for node, position in _parameter_reads(model):
        node.input[position] = copies.get(node.input[position], node.input[position])
    return {copy: name for name, copy in copies.items()}


def _parameter_reads(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, int]]:
    for node in model.graph.node:
        listed = () if domain_of(node) else PARAMETERS.get(node.op_type, ())
        yield from ((node, position) for position in listed if position < len(node.input))
