"""A way to build and run code for each instruction set: natively, or else cross-compiled and under QEMU."""

import subprocess
from dataclasses import dataclass

import pytest

from nnc.resources import CPP_RUNTIME
from nnc.targets import TARGETS, Target, host_architecture, runs_on_host
from tests.support.environment import ROOT, tool

WARNINGS = ["-Wall", "-Wextra", "-Werror"]


@dataclass(frozen=True)
class Toolchain:
    target: Target
    compiler: tuple
    emulator: tuple = ()

    def compile(self, source, output, *options):
        isa = self.target.instruction_set
        command = [*self.compiler, "-std=c++17", "-O2", "-fno-math-errno", *WARNINGS, *isa.flags, *options]
        command += [f'-DNNC_SIMD_HEADER="simd/{isa.name}.h"', f"-I{CPP_RUNTIME}", f"-I{ROOT}", source, "-o", output]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:6000]
        return output


def toolchain(target_name, compiler="g++", must_run=True):
    target = TARGETS[target_name]
    driver = tool(compiler, compiler.removesuffix("++") if compiler == "clang++" else compiler)
    if target.architecture in (None, host_architecture()):
        if must_run and not runs_on_host(target):
            pytest.skip(f"this processor cannot run {target_name}")
        return Toolchain(target, (driver,))
    if target.architecture != "aarch64":
        pytest.skip(f"{target_name} is tested on {target.architecture} machines")
    cross = tool("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")
    command = (cross,) if compiler == "g++" else (driver, "--target=aarch64-linux-gnu")
    return Toolchain(target, command, (tool("qemu-aarch64", "qemu-user"), "-L", "/usr/aarch64-linux-gnu"))
