"""Post-training quantization of a float graph to int8."""

from nnc.quantization.calibration import Calibration, CalibrationData
from nnc.quantization.errors import LayerError, compare_runs, output_errors
from nnc.quantization.parts import PartError
from nnc.quantization.quantizer import Quantized, quantize_graph

__all__ = [
    "Calibration",
    "CalibrationData",
    "LayerError",
    "PartError",
    "Quantized",
    "compare_runs",
    "output_errors",
    "quantize_graph",
]
