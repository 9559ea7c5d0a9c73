"""Sharing a graph between the CPU and the GPU: which device computes each node, when, and what must cross."""

from nnc.scheduling.crossings import interleave
from nnc.scheduling.offload import BACKENDS, Offload
from nnc.scheduling.operators import OperatorSize, OperatorTime
from nnc.scheduling.profile import Crossing, DeviceProfile, fingerprint
from nnc.scheduling.schedule import Prediction, Schedule, Span, trace_events

__all__ = [
    "BACKENDS",
    "Crossing",
    "DeviceProfile",
    "Offload",
    "OperatorSize",
    "OperatorTime",
    "Prediction",
    "Schedule",
    "Span",
    "fingerprint",
    "interleave",
    "trace_events",
]
