"""Counting a program's instructions under QEMU."""

import re
from pathlib import Path

from benchmarks.processes import output_of
from nnc.targets import Target

_READS_THE_CLOCK = {"armv7": (263, 403), "aarch64": (113,)}  # System call numbers.


class Counter:
    def __init__(self, target: Target, folder: Path) -> None:
        assert target.abi and target.architecture
        self.abi, self._marks = target.abi, _READS_THE_CLOCK[target.architecture]
        self.core = target.emulated_core  # XNNPACK chooses its kernels by the processor's features.
        banner = output_of([self.abi.emulator, "--version"], "start QEMU", "sudo apt-get install qemu-user")
        major = int(re.findall(r"version (\d+)", banner)[0])
        self._plugin, source = folder / "count_plugin.so", Path(__file__).with_name("count_plugin.c")
        flags = ["-std=c2x", "-O2", "-shared", "-fPIC", f"-DAPI_VERSION={1 if major < 9 else 2}"]
        output_of(["cc", *flags, source, "-o", self._plugin], "build the QEMU plugin")

    def clock_readings(self, libraries: Path, program: Path, *arguments: Path) -> list[int]:
        """How many instructions the program had run each time that it read the clock."""
        emulator = [
            self.abi.emulator,
            "-cpu",
            self.core,
            "-L",
            f"/usr/{self.abi.triple}",
            "-E",
            f"LD_LIBRARY_PATH={libraries}",
        ]
        log = output_of([*emulator, "-plugin", self._plugin, program, *arguments], f"run {program.name} under QEMU")
        calls = re.findall(r"syscall (\d+) after (\d+)", log)
        return [int(count) for number, count in calls if int(number) in self._marks]


def spans(readings: list[int]) -> list[int]:
    """From each even reading to the next."""
    return [end - start for start, end in zip(readings[::2], readings[1::2], strict=True)]
