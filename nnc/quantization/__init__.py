"""Post-training quantization of a float graph to int8."""

from nnc.quantization.calibration import Calibration, CalibrationData
from nnc.quantization.parts import PartError, compare_runs
from nnc.quantization.quantizer import Quantized, quantize_graph

__all__ = ["Calibration", "CalibrationData", "PartError", "Quantized", "compare_runs", "quantize_graph"]
