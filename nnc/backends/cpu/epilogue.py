"""A layer's epilogue, as cpp_runtime/kernels/epilogue.h takes it."""

from nnc.backends.cpp import Constant, Instance, Struct
from nnc.backends.cpu.formulas import typed_formula
from nnc.backends.kernel import Pitches
from nnc.backends.layer import Layer


def epilogue_type(layer: Layer) -> Instance | Struct | str:
    (core,) = layer.op.result_types([x.type for x in layer.inputs])
    return typed_formula(layer.epilogue, [core.dtype, *(x.dtype for x in layer.operands)])


def epilogue_geometry(layer: Layer, pitch: Pitches) -> dict[str, Constant]:
    return {"out_pitch": pitch(layer.output), "operand_pitch": layer.operand_pitches(pitch) or (0,)}
