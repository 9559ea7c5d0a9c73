"""Generated sources inside a C test program, which is built with the flags of a test and runs in its own process."""

import os
from math import prod

import numpy as np

from tests.support.environment import ROOT
from tests.support.native import WARNINGS, run

SUPPORT = ROOT / "tests/support"
INSTANCES = SUPPORT / "instances.c"
# With its forced inlining, unoptimised code would take five times as long to compile.
UNOPTIMISED = ("-O0", "-Dalways_inline=")
ADDRESSES_AND_UB = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-no-pie")
THREADS = ("-fsanitize=thread",)


def build_program(artifact, source, tools, *flags):
    """`artifact` is the sources of a library named `model`, and `tools` a toolchain for its target."""
    command = [*tools.compiler, *WARNINGS, "-fno-math-errno", "-pthread", *flags]
    command += [*tools.instruction_set.flags, "-I.", "-Iruntime", f"-I{SUPPORT}"]
    run(*command, "-x", "c", "-std=c99", "-c", source, "-o", "main.o", cwd=artifact.path)
    sources = ["model.cpp", "model_network.cpp", "main.o"]
    run(
        *command,
        "-std=c++17",
        "-fno-exceptions",
        "-fno-rtti",
        *sources,
        "-o",
        source.stem,
        cwd=artifact.path,
        timeout=None,
    )
    return artifact.path / source.stem


def run_program(artifact, command, arrays, *arguments, **options):
    """The inputs and the outputs that each instance was left with, as `tensors.h` writes them."""
    inputs, results = artifact.path / "inputs", artifact.path / "results"
    inputs.write_bytes(b"".join(array.tobytes() for array in arrays))
    assert not (printed := run(*command, inputs, results, *arguments, **options)), printed
    with results.open("rb") as file:

        def read(ports):
            return [np.fromfile(file, port.dtype, prod(port.shape)).reshape(port.shape) for port in ports]

        found = []
        while file.tell() < os.fstat(file.fileno()).st_size:
            found.append((read(artifact.inputs), read(artifact.outputs)))
    return found
