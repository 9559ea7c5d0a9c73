"""What it costs to run `nnc compile` with an empty build cache."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import nnc
from benchmarks.processes import ROOT, Command

_SAMPLING_SECONDS = 0.02


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Of nnc and the compilers together.


def compile_command(model: Path, folder: Path, flags: list[str]) -> Command:
    return [sys.executable, "-m", "nnc", "compile", model, "-o", folder, *flags]


def cold_cost(command: Command) -> Cost:
    with TemporaryDirectory() as cache:
        start, before, peak = time.monotonic(), os.times(), 0
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, _resident_bytes(process.pid))
                time.sleep(_SAMPLING_SECONDS)
        seconds, after = time.monotonic() - start, os.times()
    if process.returncode:
        raise nnc.Error("nnc compile failed")
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(seconds, used, peak)


def _resident_bytes(process: int) -> int:
    """With those of its descendants."""
    total, folder = 0, Path("/proc", str(process))
    with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
        total += int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for children in folder.glob("task/*/children"):
            total += sum(_resident_bytes(int(child)) for child in children.read_text().split())
    return total
