"""The converters of ONNX's operators, a module for each family. Their keyword parameters are ONNX's attributes."""

from nnc.importers.onnx.operators import (  # Importing a family enters it in the table.
    attention,
    control,
    creation,
    elementwise,
    fourier,
    indexing,
    linear,
    normalization,
    pooling,
    quantized,
    random,
    recurrent,
    reduction,
    regions,
    resize,
    sampling,
    selection,
    sequences,
    shaping,
)
from nnc.importers.onnx.operators.common import CONVERTERS
