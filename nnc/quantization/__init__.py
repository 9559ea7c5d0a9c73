"""Post-training quantization of a float graph, or only of its weights."""

from nnc.quantization.calibration import Calibration, CalibrationData
from nnc.quantization.parts import PartError, compare_runs
from nnc.quantization.quantizer import Quantized, quantize_graph
