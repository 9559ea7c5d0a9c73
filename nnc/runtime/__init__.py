"""Building the on-device runtime, whose sources are in cpp_runtime/device_runtime."""

from nnc.runtime.building import build_runtime

__all__ = ["build_runtime"]
