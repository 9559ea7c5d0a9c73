"""The operands that say what an operator is to do, unlike the data that it does it to. Real models hold them fixed."""

import onnx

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
    read = {
        name
        for node in model.graph.node
        if node.domain in ("", "ai.onnx")
        for position, name in enumerate(node.input)
        if position in PARAMETERS.get(node.op_type, ())
    }
    return read & {info.name for info in model.graph.input}
