"""Which OpenCL device a session asks for, and what it says about the one that it got."""

import logging
from dataclasses import dataclass

from nnc.artifact.manifest import OpenCLInfo
from nnc.errors import Error

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GpuChoice:
    device: str | None = None  # As `N_options.opencl_device`.
    cpu_fallback: bool = False
    is_profiled: bool = False  # Falling back would then time the wrong device.

    @staticmethod
    def of(device: str | int | None, cpu_fallback: bool | None, emulated: bool, is_profiled: bool) -> "GpuChoice":
        if isinstance(device, bool) or not isinstance(device, str | int | None) or "\0" in str(device):
            raise Error(f"opencl_device must be a device's number or a part of its name, not {device!r}")
        fallback = emulated if cpu_fallback is None else bool(cpu_fallback)
        return GpuChoice(None if device is None else str(device), fallback, is_profiled)

    @property
    def hint(self) -> str:
        """For when there is no such device."""
        without = "profile with --backend cpu" if self.is_profiled else "allow --cpu-fallback"
        return (
            "install the GPU's OpenCL driver or name it in NNC_OPENCL_LIBRARY, "
            f"choose another device with --opencl-device, or {without}"
        )

    @property
    def flags(self) -> tuple[str, ...]:
        """Of the example program."""
        return (*(() if self.device is None else ("-d", self.device)), *(("-f",) if self.cpu_fallback else ()))


def note_device(device: str | None, reason: str, threads: int, compiled: OpenCLInfo) -> None:
    if device is None:
        _log.warning("running on the CPU alone: %s", reason)
    elif compiled["profiled_device"] not in (None, device):
        _log.warning("the schedule is from a profile of %s, but this is %s", compiled["profiled_device"], device)
    elif compiled["profiled_threads"] not in (None, threads):
        _log.warning("the schedule is from a profile on %s thread(s), not %d", compiled["profiled_threads"], threads)
