"""Graph passes. Each takes a graph and returns an equivalent one, leaving its argument as it was."""

from nnc.passes.diagnostics import declined_fusions
from nnc.passes.pipeline import OPTIMISATIONS, Observer, fold_layers, run_passes
from nnc.passes.quantized import lower_to_integers
