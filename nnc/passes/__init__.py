"""Graph passes. Each takes a graph and returns an equivalent one, leaving its argument as it was."""

from nnc.passes.pipeline import OPTIMISATIONS, run_passes

__all__ = ["OPTIMISATIONS", "run_passes"]
