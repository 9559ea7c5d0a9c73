"""The machines that nnc compiles for."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from nnc.errors import unknown_name
from nnc.targets.instruction_sets import AVX2, AVX512, NEON64, SCALAR, SSE2, InstructionSet


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str | None  # None: any.
    instruction_set: InstructionSet
    description: str


# Within an architecture, from the least demanding to the most.
TARGETS = {
    target.name: target
    for target in (
        Target("scalar", None, SCALAR, "any processor, without vector instructions"),
        Target("x86-64", "x86_64", SSE2, "any 64-bit x86 processor (SSE2)"),
        Target("x86-64-v3", "x86_64", AVX2, "x86 with AVX2 and FMA: Haswell, Zen and later"),
        Target("x86-64-v4", "x86_64", AVX512, "x86 with AVX-512: Skylake servers, Zen 4 and later"),
        Target("aarch64", "aarch64", NEON64, "any 64-bit ARM processor (NEON)"),
    )
}


def find_target(name: str) -> Target:
    """`host` is the most demanding target that this machine runs."""
    if name == "host":
        return [target for target in TARGETS.values() if runs_on_host(target)][-1]
    if name not in TARGETS:
        raise unknown_name("target", name, ["host", *TARGETS])
    return TARGETS[name]


def host_architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


def runs_on_host(target: Target) -> bool:
    return target.architecture in (None, host_architecture()) and _host_features() >= {*target.instruction_set.features}


def _host_features() -> set[str]:
    try:
        listed = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        return set()
    return set(listed[1].split()) if listed else set()
