"""Graph passes. Each takes a graph and returns an equivalent one, leaving its argument as it was."""

from nnc.passes.pipeline import OPTIMISATIONS, run_passes
from nnc.passes.quantized import lower_to_integers

__all__ = ["OPTIMISATIONS", "lower_to_integers", "run_passes"]
