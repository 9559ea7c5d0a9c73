"""Loading and compiling: the stages, joined."""

from nnc.api.compiling import compile, quantize, quantize_if_asked
from nnc.api.loading import load
from nnc.api.pipeline import CPU_ONLY, OPTIMISATIONS, Pipeline, require_graph
