"""Where an instance runs: on how many threads, on which processors, and on which OpenCL device."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nnc.build.manifest import OpenCLInfo
from nnc.emit import MAX_THREADS
from nnc.errors import Error

_MASK_BITS = 64

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    threads: int
    mask: int  # As `N_options.affinity`.

    @staticmethod
    def of(threads: int, affinity: Iterable[int] | None) -> "Placement":
        if not _is_within(threads, range(1, MAX_THREADS + 1)):
            raise Error(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        if affinity is None:
            return Placement(int(threads), 0)
        processors = list(affinity) if isinstance(affinity, Iterable) else []
        if not processors or not all(_is_within(processor, range(_MASK_BITS)) for processor in processors):
            raise Error(f"affinity must list processors from 0 to {_MASK_BITS - 1}, such as [4, 5], not {affinity!r}")
        return Placement(int(threads), sum(1 << int(processor) for processor in set(processors)))


def _is_within(number: object, allowed: range) -> bool:
    return isinstance(number, int | np.integer) and int(number) in allowed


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
