"""Generated sources inside a C test program, which is built with the flags of a test and runs in its own process."""

import os
from math import prod

import numpy as np

from tests.support.environment import ROOT
from tests.support.native import WARNINGS, run

SUPPORT = ROOT / "tests/support"
INSTANCES, SIZED_RUNS = SUPPORT / "instances.c", SUPPORT / "sized_runs.c"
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


def run_at_sizes(artifact, command, runs, *threads, **options):
    """Each run is its inputs, and arrays as large as its outputs. Gives the same, as each instance left each run."""
    given, results = artifact.path / "runs", artifact.path / "results"
    with given.open("wb") as file:
        for inputs, outputs in runs:
            for array, data in [*((x, x.tobytes()) for x in inputs), *((y, b"\xff" * y.nbytes) for y in outputs)]:
                file.write(np.array([len(data), array.ndim, *array.shape], np.int32).tobytes() + data)
    assert not (printed := run(*command, given, results, *threads, **options)), printed
    with results.open("rb") as file:

        def read(port):
            size, rank = np.fromfile(file, np.int32, 2)
            shape = np.fromfile(file, np.int32, rank).tolist()
            return np.frombuffer(file.read(size), port.dtype, prod(shape)).reshape(shape)

        return [[(list(map(read, artifact.inputs)), list(map(read, artifact.outputs))) for _ in runs] for _ in threads]
