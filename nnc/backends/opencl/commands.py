"""What a sequence can ask of the OpenCL device. Commands run in the order in which they are queued."""

from dataclasses import dataclass
from typing import ClassVar

from nnc.backends.kernel import Kernel
from nnc.ir import Value


class DeviceValue(Value):
    """A value in the device's memory. Its layout is the host's, so a crossing is a plain copy."""


class Command(Kernel):
    """The host only queues it, and goes on."""

    device: ClassVar[str] = "opencl"


@dataclass(frozen=True, eq=False, kw_only=True)
class Launch(Command):
    """A file of cpp_runtime/opencl/kernels/, whose common.cl explains the fields."""

    defines: tuple[tuple[str, str], ...]
    items: int
    split: int
    group: int
    aligned: bool  # Provided that each tensor starts at a multiple of four elements.


class Upload(Command):
    """Its source stays in use until a `Wait` for a later command."""


class Download(Command):
    """Its result is there only after a `Wait` for it, or for a later one."""


class Wait(Kernel):
    """Blocks the host until its first input is downloaded. The further inputs are the transfers that end before."""
