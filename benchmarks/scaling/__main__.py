"""A process's recorded peak starts at its parent's size, so this one imports nothing heavy and only starts others."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cmake
import ninja

import nnc
from benchmarks.processes import ROOT, Command, python_module

_NODES = (625, 1250, 2500, 5000)
# In nodes, except that `dense` is in MB of weights.
FAMILIES = {
    **dict.fromkeys(("chain", "wide", "residual", "skips", "unrolled"), _NODES),
    **dict.fromkeys(("chain-distinct", "wide-distinct", "residual-distinct"), _NODES),
    "dense": (125, 250, 500, 1000),
}
_COLUMNS = ("Model", "Size", "Import", "Passes", "Lowering", "Emission", "nnc (s)", "nnc (MB)", "C++ (s)", "C++ (MB)")


class Usage(NamedTuple):
    output: str
    cpu_seconds: float  # With those of all that it started.
    peak_bytes: int  # Of the largest among them.


def run(command: Command) -> Usage:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT)
    assert process.stdout
    with process.stdout:
        output = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise nnc.Error(f"{' '.join(map(str, command))} failed\n{output}")
    return Usage(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def measure(family: str, size: int, build: bool) -> Iterator[str]:
    """The cells of a row."""
    yield from (family, f"{size:,} {'MB' if family == 'dense' else 'nodes'}")
    with TemporaryDirectory(prefix="nnc-scaling-") as folder:
        model, sources, tree = (Path(folder, name) for name in ("model.onnx", "sources", "build"))
        run(python_module("scaling.models", family, str(size), model))
        compiled = run(python_module("scaling.stages", model, sources))
        stages = json.loads(compiled.output).values()
        yield from (f"{seconds:.1f}" for seconds in (*stages, sum(stages)))
        yield f"{compiled.peak_bytes / 1e6:.0f}"
        if not build:
            yield from "--"
            return
        program = Path(cmake.CMAKE_BIN_DIR, "cmake")
        run(
            [
                program,
                "-S",
                sources,
                "-B",
                tree,
                "-GNinja",
                f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja",
                "-Dmodel_SHARED=ON",
            ]
        )
        built = run([program, "--build", tree, "--target", "model"])
        yield from (f"{built.cpu_seconds:.1f}", f"{built.peak_bytes / 1e6:.0f}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.scaling", description="Measures the CPU time and the peak memory of compiling."
    )
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"default: all of {', '.join(FAMILIES)}")
    parser.add_argument("--sizes", type=int, nargs="+", metavar="N", help="in nodes, or for dense in MB of weights")
    parser.add_argument("--no-build", action="store_true", help="leave out the C++ compiler")
    arguments = parser.parse_args(argv)
    for unknown in set(arguments.families) - set(FAMILIES):
        parser.error(f"unknown family {unknown!r}; choose from {', '.join(FAMILIES)}")
    print("| " + " | ".join(_COLUMNS) + " |\n|---" + "|---:" * (len(_COLUMNS) - 1) + "|")
    try:
        for family in arguments.families or FAMILIES:
            for size in arguments.sizes or FAMILIES[family]:
                print("| " + " | ".join(measure(family, size, not arguments.no_build)) + " |", flush=True)
    except nnc.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
