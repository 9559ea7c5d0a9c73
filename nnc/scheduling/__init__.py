"""Sharing a graph between the CPU and the GPU: which device computes each node, when, and what must cross."""

# The imports are the package's interface.
# mypy: implicit-reexport
# ruff: noqa: F401

from nnc.scheduling.crossings import interleave
from nnc.scheduling.offload import BACKENDS, Offload
from nnc.scheduling.operators import OperatorSize, OperatorTime
from nnc.scheduling.profile import DeviceProfile, TransferCost, fingerprint
from nnc.scheduling.timeline import Prediction, Schedule, Span, trace_events
