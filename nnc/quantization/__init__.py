"""Post-training quantization of a float graph to int8."""

from nnc.quantization.calibration import Calibration, CalibrationData
from nnc.quantization.parts import PartError, compare_runs
from nnc.quantization.quantizer import Quantized, quantize_graph
