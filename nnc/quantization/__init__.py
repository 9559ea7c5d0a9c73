"""Post-training quantization of a float graph to int8."""

from nnc.quantization.calibration import Calibration, CalibrationData
from nnc.quantization.errors import LayerError
from nnc.quantization.quantizer import Quantized, quantize_graph

__all__ = ["Calibration", "CalibrationData", "LayerError", "Quantized", "quantize_graph"]
